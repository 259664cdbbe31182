"""Learns the weights of the rules in flights.tl from real flights, and predicts which later ones arrive late."""

from pathlib import Path

import tldb

ROOT = Path(__file__).resolve().parent.parent


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tldb.connect(ROOT / "datasets" / "nycflights13") as db:
        model = tldb.load(ROOT / "examples" / "flights.tl").fit(db, steps=150, lr=0.1)
        model.save(out / "flights.tl")

        print("What each rule adds to the log odds of a late arrival, learned from January to September 2013:\n")
        print(model.query("Weight[rule]", db).text())

        rules, base_rate = (model.query(loss, db).item() for loss in ("TestLoss", "BaseLoss"))
        print(f"\nLog loss on October to December: {rules:.4f} with the rules, {base_rate:.4f} with the base rate")

        predictions = model.query("Prediction[carrier, flight, time]", db)
        predictions.write(out / "predictions.parquet")
        print("\nThe probability that each of those flights arrives late (times in UTC):\n")
        print(predictions.text(10))
        print(f"\nThe model and all predictions are in {out}")


if __name__ == "__main__":
    main(Path("build", "demo"))
