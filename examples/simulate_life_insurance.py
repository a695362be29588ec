"""Writes life-insurance.csv: 400 simulated people, and whether each bought life insurance. Income is in thousands."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

rng = np.random.default_rng(7)
age = rng.integers(21, 70, 400)
income = np.round(rng.lognormal(3.4 + 0.01 * age, 0.35), 1)
region = rng.choice(["east", "north", "south", "west"], 400)
bought = rng.random(400) < expit(-4.5 + 0.06 * age + 0.03 * income + 0.5 * (region == "north"))
people = pd.DataFrame({"age": age, "income": income, "region": region, "bought": np.where(bought, "yes", "no")})
people.to_csv(Path(__file__).with_name("life-insurance.csv"), index=False)
