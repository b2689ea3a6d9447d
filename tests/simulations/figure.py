"""Draw docs/coverage.png from the tables in docs/safeguards.md.

Run: python -m tests.simulations.figure
"""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
SHOWN = {
    "Design 1, R² = (0.5, 0.5); 100 × 200": "A few strong confounders",
    "10 of β = δ = 0.15": "Ten modest confounders",
    "20 of β = δ = 0.18": "Twenty modest confounders",
    "50 of β = δ = 0.1": "Fifty weak confounders",
    "β = δ = 1/j": "Slowly decaying confounders",
    "Five equal; n = 250, μ² = 180": "Five strong instruments",
    "All equal; n = 2,000, μ² = 1,000": "A hundred modest instruments",
}

lines = (DOCS / "safeguards.md").read_text(encoding="utf-8").splitlines()
rows = {cells[0]: cells[1:3] for cells in (line.strip("| ").split(" | ") for line in lines)}
published, default = ([100 * float(rows[name][k]) for name in SHOWN] for k in (0, 1))
labels = list(SHOWN.values())

ax = Figure((7.5, 3), layout="constrained").subplots()
ax.hlines(labels, published, default, color="0.8", zorder=0)
ax.plot(
    published, labels, "o", color="tab:red", markerfacecolor="white", label="Published estimator"
)
ax.plot(default, labels, "o", color="tab:blue", label="hdmpy's default")
ax.axvline(95, color="black", linestyle=":", linewidth=1)
ax.set(xlim=(-2, 100), xlabel="Simulated coverage of a 95% interval (%)")
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, loc="upper left")
ax.figure.savefig(DOCS / "coverage.png", dpi=110)
