"""Draw docs/coverage.png from the tables in docs/safeguards.md.

Run: python -m tests.simulations.figure
"""

from pathlib import Path

from matplotlib.figure import Figure

from tests.simulations.sweeps import DESIGNS

DOCS = Path(__file__).parents[2] / "docs"
UNGUARANTEED = {
    "β = δ = 1/j^1.5; 300 × 1,000": "Decaying effects, 300 × 1,000",
    "ρ = 0.5; alternating signs, 0.6/j": "Alternating signs, 400 × 300",
    "Ten 0.2; 200 × 1,000": "Ten modest ones, 200 × 1,000",
}

lines = (DOCS / "safeguards.md").read_text(encoding="utf-8").splitlines()
rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
worst = {
    name: [min(float(row[k]) for row in rows if row[0] == name) for k in (2, 3)] for name in DESIGNS
}
wide = {UNGUARANTEED[row[0]]: list(map(float, row[1:3])) for row in rows if row[0] in UNGUARANTEED}

figure = Figure((7.5, 4.2), layout="constrained")
axes = figure.subplots(2, sharex=True, height_ratios=[len(worst), len(wide)])
titles = (
    "All candidates fit: the worst case over coefficient sizes and p/n",
    "They do not fit: no guarantee",
)
for ax, found, title in zip(axes, (worst, wide), titles, strict=True):
    labels = list(found)
    published, default = ([100 * pair[k] for pair in found.values()] for k in (0, 1))
    ax.hlines(labels, published, default, color="0.8", zorder=0)
    ax.plot(published, labels, "o", color="tab:red", mfc="white", label="Published estimator")
    ax.plot(default, labels, "o", color="tab:blue", label="hdmpy's default")
    ax.axvline(95, color="black", linestyle=":", linewidth=1)
    ax.set(xlim=(-2, 100), ylim=(len(labels) - 0.5, -0.5))
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)
axes[1].set_xlabel("Simulated coverage of a 95% interval (%)")
figure.legend(
    *axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=2
)
figure.savefig(DOCS / "coverage.png", dpi=110)
