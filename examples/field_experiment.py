"""A field experiment with two arms and three outcomes, from balance to the final table.

The data is simulated. Schools get a tutor, textbooks or nothing, by lot within districts. Tutors
raise reading by 0.30, and by 0.20 more for pupils who start a standard deviation behind. They
raise maths by 0.15. Textbooks do nothing, and nothing changes attendance.
"""

import numpy as np
import pandas as pd

import hdmpy

SCHOOLS, PUPILS, QUESTIONS = 180, 20, 40


def simulate(seed=0):
    rng, count = np.random.default_rng(seed), SCHOOLS * PUPILS
    school = np.repeat(np.arange(SCHOOLS), PUPILS)
    arms = np.concatenate([rng.permutation(["none", "tutor", "books"] * 5) for _ in range(12)])
    data = pd.DataFrame(rng.normal(size=(count, QUESTIONS))).add_prefix("survey")
    data = data.assign(
        school=school,
        district=school // 15,
        arm=pd.Categorical(arms[school], ["none", "tutor", "books"]),
        sex=rng.choice(["girl", "boy"], count),
        baseline=rng.normal(size=count),
    )
    ability = 0.6 * data.baseline + 0.3 * data.survey0 + rng.normal(0, 0.2, SCHOOLS)[school]
    ability += rng.normal(0, 0.4, count)
    has_tutor = data.arm == "tutor"
    data["read"] = ability + has_tutor * (0.3 - 0.2 * data.baseline) + rng.normal(0, 0.5, count)
    data["math"] = ability + 0.15 * has_tutor + rng.normal(0, 0.5, count)
    data["attendance"] = 0.8 + 0.03 * data.survey1 + rng.normal(0, 0.08, count)
    data.loc[rng.uniform(size=count) < 0.08, ["read", "math"]] = np.nan  # They missed the test.
    return data


if __name__ == "__main__":
    data = simulate()

    # One call, with each outcome's own controls and rows.
    formula = "read + math + attendance ~ . | district"
    fits = hdmpy.pdslasso(formula, data, treatment="arm", cluster="school")
    print(fits.summary())

    # The main table, with p-values that allow for all six tests.
    labels = {"arm[T.tutor]": "Tutor", "arm[T.books]": "Textbooks", "N": "Pupils"}
    adjusted = fits.adjusted_pvalues()
    equal = [own.wald_test("arm[T.tutor] = arm[T.books]").pvalue for own in fits.values()]
    rows = {
        "Romano-Wolf p, tutor": adjusted.xs("arm[T.tutor]", level="term"),
        "p, tutor = textbooks": equal,
    }
    table = hdmpy.table(fits, labels=labels, stats=["control_mean", "rsquared"], rows=rows)
    print(table)

    # For whom does it work?
    print(fits["read"].group_effects("sex").summary())
    curve = fits["read"].conditional_effect("baseline")
    print(curve.bands({"baseline": [-1, 0, 1]}, term="arm[T.tutor]").round(3))

    # Were the arms alike to begin with?
    arms = hdmpy.telasso("read ~ . - math - attendance", data, treatment="arm", cluster="school")
    print(arms.overlap.balance().loc["tutor", "before"].abs().nlargest(3).round(3))
