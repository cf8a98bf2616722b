"""From a CSV file to an explained, saved and served model: a penguin's mass. It needs pandas, onnx and onnxruntime."""

import json
from pathlib import Path

import onnxruntime
import pandas as pd

import cbp

table = pd.read_csv(Path(__file__).with_name("penguins.csv"))  # text, dates, numbers and missing values
X, y = table.drop(columns="body_mass_g"), table["body_mass_g"]
test = table.index.isin(table.sample(frac=0.25, random_state=0).index)
model = cbp.train(X[~test], y[~test])
print(f"R² on {test.sum()} held-out penguins: {model.score(X[test], y[test]):.2f}")

low, high = model.predict_interval(X[test], level=0.9)
print(f"90% intervals are {(high - low).mean():.0f} g wide, and hold {y[test].between(low, high).mean():.0%} of them")

print("\nThe rise in squared error when a column is shuffled:")
for column, rise in model.importance(X[test], y[test]).items():
    print(f"  {column:18} {rise:8,.0f}")

penguin = X[test].iloc[0]
print(f"\nWhy one penguin is put at {model.predict(penguin)[0]:.0f} g, against the average one:")
for column, grams in zip(X, model.explain(penguin, background=X[~test])[0, 0], strict=True):
    print(f"  {column:18} {penguin[column]!s:>10} {grams:+5.0f} g")

model.save("penguins.safetensors")
model = cbp.load("penguins.safetensors")
model.to_onnx("penguins.onnx")  # its metadata has the categories' codes, for a server without Python

records = json.loads("""[
    {"species": "Gentoo", "island": "Biscoe", "sex": "MALE", "egg_date": "2009-11-20", "full_clutch": "yes",
     "bill_length_mm": 49.5, "bill_depth_mm": 16.1, "flipper_length_mm": 224},
    {"species": "Adelie", "island": "Dream", "sex": null, "egg_date": "2008-11-08", "full_clutch": "no",
     "bill_length_mm": 37.0, "bill_depth_mm": 17.8, "flipper_length_mm": 188}
]""")
(served,) = onnxruntime.InferenceSession("penguins.onnx").run(None, {"X": model.encode(records)})
print(f"\nONNX Runtime gives {served[:, 0].round()} g, and cbp {model.predict(records).round()} g")
