import numpy as np
import pandas as pd
import pytest

from tlgee import KnownRatio, SamplerImputer, Transfer, designs

WAVY = designs.wavy(3000, 3000)


def test_weights_and_balance_match_their_formulas():
    X, y, Z = WAVY.draw(0)
    report = Transfer(ratio=KnownRatio(WAVY.ratio)).fit(X, y, Z).diagnostics()
    ratio = WAVY.ratio(X)
    assert report.effective_sample_size == pytest.approx(ratio.sum() ** 2 / np.sum(ratio**2))
    np.testing.assert_allclose(report.largest_weights, np.sort(ratio)[::-1][:5] / ratio.sum())
    spread = np.sqrt((X.var(axis=0) + Z.var(axis=0)) / 2)
    frame = report.to_frame()
    np.testing.assert_allclose(frame["before"], (Z.mean(axis=0) - X.mean(axis=0)) / spread)
    np.testing.assert_allclose(frame["after"], (Z.mean(axis=0) - ratio @ X / ratio.sum()) / spread)
    assert report.divergence == pytest.approx(np.log(WAVY.ratio(Z)).mean() + 1 - ratio.mean(), 1e-4)


def test_a_sound_fit_has_no_warnings():
    report = Transfer().fit(*WAVY.draw(0)).diagnostics()
    assert report.warnings == []
    assert report.calibration == pytest.approx({0.5: 0.5, 0.8: 0.8, 0.95: 0.95}, abs=0.04)


def test_calibration_allows_for_ties():
    report = Transfer().fit(*designs.counts(3000, 3000).draw(0)).diagnostics()
    assert report.calibration == pytest.approx({0.5: 0.5, 0.8: 0.8, 0.95: 0.95}, abs=0.04)


def test_poor_nuisances_are_reported():
    narrow = SamplerImputer(lambda X, size, rng: rng.normal(1, 0.5, (len(X), size)))
    transfer = Transfer(ratio=KnownRatio(lambda X: 1), imputer=narrow, kappa=50)
    warnings = " ".join(transfer.fit(*WAVY.draw(0)).diagnostics().warnings)
    assert "unbalanced" in warnings
    assert "too narrow" in warnings


def test_dependent_rows_are_reported_unless_clusters_are_given():
    X, y, Z = WAVY.draw(0)
    days = np.arange(3000) // 20
    y = y + np.random.default_rng(0).normal(size=150)[days]
    report = Transfer().fit(X, y, Z).diagnostics()
    assert report.autocorrelation["source"] > 0.2
    assert "clusters=" in report.summary()
    assert (
        Transfer().fit(X, y, Z, clusters=(days, days + 150)).diagnostics().autocorrelation is None
    )


def test_levels_and_missing_values_are_listed_and_names_stay_text():
    X, y, Z = WAVY.draw(0)
    source, target = (
        pd.DataFrame(
            {
                "<b>": np.where(A[:, 0] > 0, "up", "down"),
                "x": np.where(A[:, 1] > 0.5, np.nan, A[:, 1]),
            }
        )
        for A in (X, Z)
    )
    report = Transfer().fit(source, y, target).diagnostics()
    assert list(report.balance) == ["<b>=down", "<b>=up", "x", "x is missing"]
    assert "&lt;b&gt;=up" in report._repr_html_()
