"""Writes the simulated tables of the worked examples beside this file. No real policy or animal is in them."""

from pathlib import Path

import numpy as np
import pandas as pd

BASE_FREQUENCY, BASE_SEVERITY = 0.2, 1500
FREQUENCY = {
    "driver": {"adult": 1.0, "senior": 1.2, "young": 2.0},
    "area": {"city": 1.5, "country": 0.75, "town": 1.0},
    "car": {"large": 1.0, "small": 1.0, "sport": 1.3},
}
SEVERITY = {"large": 1.3, "small": 1.0, "sport": 1.8}
ED50 = {"field": 12.0, "lab": 4.0}


def policies(random: np.random.Generator, n: int) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "driver": random.choice(["adult", "senior", "young"], n, p=[0.6, 0.25, 0.15]),
            "area": random.choice(["city", "country", "town"], n, p=[0.3, 0.25, 0.45]),
            "car": random.choice(["large", "small", "sport"], n, p=[0.35, 0.5, 0.15]),
            "fuel": random.choice(["diesel", "petrol"], n),
            "years": np.minimum(random.uniform(0.1, 2, n), 1).round(2),
        }
    )
    rate = BASE_FREQUENCY * np.prod([table[name].map(levels) for name, levels in FREQUENCY.items()], axis=0)
    table["claims"] = random.poisson(rate * table.years)
    table["cost"] = random.gamma(2 * table.claims, BASE_SEVERITY * table.car.map(SEVERITY) / 2).round().astype(int)
    return table


def bioassay(random: np.random.Generator) -> pd.DataFrame:
    """The true link is the complementary log-log."""
    table = pd.DataFrame([(strain, 2.0**k, 250) for strain in ED50 for k in range(-1, 7)])
    table.columns = ["strain", "dose", "exposed"]
    table["dead"] = random.binomial(table.exposed, 1 - 0.5 ** ((table.dose / table.strain.map(ED50)) ** 1.1))
    return table


if __name__ == "__main__":
    random, here = np.random.default_rng(5), Path(__file__).parent
    policies(random, 8000).to_csv(here / "policies.csv", index=False)
    policies(random, 4000).to_csv(here / "policies-next-year.csv", index=False)
    bioassay(random).to_csv(here / "bioassay.csv", index=False)
