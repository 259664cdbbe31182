"""Two jobs on real flights: learn rules with no help, and train the weights of rules that are written by hand."""

from pathlib import Path

import tldb

ROOT = Path(__file__).resolve().parent.parent
TODAY = "2013-12-01"


def learn_rules(db: tldb.Database, out: Path) -> None:
    print("1. Which planes will not leave New York in the next two weeks? Rules learned from the tables alone:\n")
    model = tldb.learn(db, for_="planes.tailnum", predict="count(flights) == 0", within="14d", until=TODAY, max_rules=6)
    model.save(out / "idle_planes.tl")
    print("\n".join(line for line in model.text.splitlines() if line.startswith("Score")))

    print(f"\nThe probability for each plane on {TODAY}:\n")
    predictions = model.predict(db=db, at=TODAY)
    predictions.write(out / "idle_planes.csv")
    print(predictions.text(5))

    print("\nAgainst what then happened:\n")
    print(model.evaluate(db=db, at=TODAY, report=out / "idle_planes.html"))

    print("\nWhy, for the first of them:\n")
    print(model.why(predictions.arrow(), db, show=1))


def train_weights(db: tldb.Database, out: Path) -> None:
    print("\n2. Which flights will arrive late? What each rule of examples/flights.tl adds to the log odds:\n")
    model = tldb.load(ROOT / "examples" / "flights.tl").fit(db, steps=150, lr=0.1)
    model.save(out / "flights.tl")
    print(model.query("Weight[rule]", db).text())

    rules, base_rate = (model.query(loss, db).item() for loss in ("TestLoss", "BaseLoss"))
    print(f"\nLog loss on October to December: {rules:.4f} with the rules, {base_rate:.4f} with the base rate")

    print("\nThe probability that each of those flights arrives late (times in UTC):\n")
    predictions = model.query("Prediction[carrier, flight, time]", db)
    predictions.write(out / "predictions.parquet")
    print(predictions.text(5))


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tldb.connect(ROOT / "datasets" / "nycflights13") as db:
        learn_rules(db, out)
        train_weights(db, out)
    print(f"\nThe models, all predictions and a report are in {out}")


if __name__ == "__main__":
    main(Path("build", "demo"))
