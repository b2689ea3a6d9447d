"""A policy that simulated counties adopt in different years, from cells to a figure and a table."""

import hdmpy

data = hdmpy.datasets.make_rollout(1500)
design = {"panel": "county", "time": "year", "cohort": "adopted", "base_period": "universal"}

plain = hdmpy.didlasso("jobs ~ 1", data, **design)
print(f"Without controls, the pre-trend test has p = {plain.pretest.pvalue:.4f}.")

did = hdmpy.didlasso("jobs ~ .", data, **design)
print(did.summary())
print(did.aggregate("event").joint_conf_int())  # The truth is 0.5 + 0.25e from adoption on.

later = hdmpy.didlasso("jobs ~ .", data, control_group="not_yet", **design)
print(hdmpy.table({"No controls": plain, "Selected": did, "Not yet treated": later}))

# Two-way fixed effects, with each control's effect free to differ by year.
data["since"] = (data.year - data.adopted).where(data.adopted > 0, -1)
two_way = hdmpy.pdslasso(
    "jobs ~ (industry + schooling):C(year) | county + year",
    data,
    treatment="C(since, contr.treatment(-1))",
    cluster="county",
)
hdmpy.coefplot({"didlasso": did, "Two-way fixed effects": two_way}, reference=-1)
did.plot()
