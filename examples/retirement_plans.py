"""Do 401(k) plans raise wealth? Data of Chernozhukov and Hansen (2004)."""

import hdmpy

households = hdmpy.datasets.fetch("401k")
formula = (
    "tw ~ C(icat) + a1 + a2 + a3 + a4 + a5 + C(ecat) + fsize + marr + twoearn + db + pira + hown"
)

fits = {
    estimand.upper(): hdmpy.telasso(
        formula, households, treatment="p401", estimand=estimand, instrument=instrument
    )
    for estimand, instrument in (("ate", None), ("atet", None), ("late", "e401"), ("latet", "e401"))
}
print(fits["LATE"].summary())
print(fits["LATE"].overlap)
print(hdmpy.table(fits, labels={"p401": "Participation", "tw": "Wealth"}, digits=0))
