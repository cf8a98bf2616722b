"""A numeric ID is refused where it leaks y, and any other column stays an input."""

import numpy as np
import pytest

import cbp
from cbp._data.identifiers import ID_NAME, require_no_leak

ROWS = 150
rng = np.random.default_rng(0)
IDS, SPECIES, SIZE = np.arange(ROWS), np.repeat(["c", "a", "b"], 50), rng.normal(size=ROWS)
REFUSAL = "column 'Id' of X looks like an identifier or row number, yet it predicts y"


def fit(ids, y, name="Id", **options):
    return cbp.train({"size": np.resize(SIZE, len(y)), name: ids}, y, **{"hidden": 2, "epochs": 1} | options)


def leaks(ids, targets):
    try:
        require_no_leak(["id"], ids[:, None], targets)
    except ValueError:
        return True
    return False


@pytest.mark.parametrize(
    "y",
    [SPECIES, SPECIES == "a", IDS >= 135, IDS // 5, -np.sort(np.exp(3 * SIZE)), np.c_[SIZE, np.sort(SIZE)]],
    ids=["classes", "middle", "rare", "many classes", "amounts", "one of two"],
)
def test_an_id_of_a_sorted_table_is_refused_after_shuffling_and_splitting(y):
    part = np.random.default_rng(1).permutation(ROWS)[:110]
    with pytest.raises(ValueError, match=REFUSAL):
        fit(1000 + 7 * IDS[part], y[part], hidden="auto", task="regression" if y.dtype == float else "classification")
    fit(IDS[:110], y[part], task="regression" if y.dtype == float else "classification")


def test_names():
    ids = "id,Id,ID,_id,user_id,Loan ID,PassengerId,customerID,id_client,IdClient,index,rowid,RowNumber,Serial No.,#"
    others = "year,day,x,t,step,humid,PAID,grid,width,idle,Idle,IDEAL,price_index,Index of refraction,rows,NO2,NO,Nr of"
    assert [name for name in [*ids.split(","), "Unnamed: 0.1"] if not ID_NAME.search(name)] == []
    assert [name for name in others.split(",") if ID_NAME.search(name)] == []


def test_real_inputs_stay():
    model = fit(IDS, 2.0 * IDS + 0.5, "day", hidden=(), optimizer="lm", epochs=20)
    assert model.predict({"size": 0, "day": 200}) == pytest.approx(400.5, rel=1e-3)
    fit(IDS + 0.5, SPECIES)
    fit(np.minimum(IDS, 133), SPECIES)
    with pytest.raises(ValueError, match=REFUSAL):
        fit(np.minimum(IDS, 134), SPECIES)  # 90% distinct


def test_rows_without_an_id_or_a_weight_do_not_count():
    with pytest.raises(ValueError, match=REFUSAL):
        fit(np.where(IDS % 4, IDS, np.nan), SPECIES)
    with pytest.raises(ValueError, match=REFUSAL):
        fit(np.where(IDS % 2, IDS, 0.5), SPECIES, sample_weight=IDS % 2)


def test_a_model_that_has_the_column_trains_on():
    cbp.train(
        {"size": SIZE, "Id": IDS}, SPECIES, init=fit(np.random.default_rng(1).permutation(IDS), SPECIES), epochs=1
    )


def test_the_leak_must_be_strong_and_beyond_chance():
    ids, noise = np.arange(5000), np.random.default_rng(1).normal(size=5000)
    for correlation in (0.6, 0.75):
        y = correlation * ids / ids.std() + np.sqrt(1 - correlation**2) * noise
        assert leaks(ids, y[:, None]) == (correlation > 0.7)
    assert [leaks(ids[:rows], ids[:rows] * 2 // rows) for rows in (18, 24)] == [False, True]
    assert leaks(ids, (ids < 10).astype(int))
    assert not leaks(ids, np.zeros((5000, 1)))


@pytest.mark.parametrize(("rows", "classes"), [(20, 2), (30, 3), (60, 10), (300, 100)])
def test_a_harmless_id_is_not_refused_by_chance(rows, classes):
    draws = np.random.default_rng(1).integers(classes, size=(200, rows))
    assert not any(leaks(np.arange(rows), y) for y in draws)


def test_dask_agrees():
    frames, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    import cbp.dask

    table = frames.from_pandas(pd.DataFrame({"Id": IDS, "size": SIZE, "y": SPECIES}), npartitions=3)
    with pytest.raises(ValueError, match=REFUSAL):
        cbp.dask.train(table[["size", "Id"]], table["y"])
    cbp.dask.train(table[["Id"]], table["size"], hidden=2, optimizer=cbp.Adam(), epochs=1)
