"""Every rule from stored values to SUV, against figures worked out by hand."""

import json
import math

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mamip import Refusal, read_scan
from tests.support import dicom
from tests.support.dicom import BQ_ML_PER_SUV, HALF_LIFE

SUV = np.random.default_rng(0).uniform(0.3, 4, (6, 5, 4))
RATE = math.log(2) / HALF_LIFE


def bq_ml(seconds, half_life=HALF_LIFE):
    return 350e6 * 2 ** (-np.asarray(seconds) / half_life) / 70_000


def average_time(duration):
    return math.log(RATE * duration / (1 - math.exp(-RATE * duration))) / RATE


def check(datasets, folder, expected=SUV, implicit=False, **options):
    scan = read_scan(dicom.save(datasets, folder, implicit), **options)
    np.testing.assert_allclose(scan.suv, expected, rtol=4e-4)
    return scan


@pytest.mark.parametrize("name", ["0_0", "1_0", "2_0", "2_1", "2_3", "2_4", "3_0", "3_1", "3_3", "4_0", "4_1", "5_0"])
def test_ibsi_reference_objects(public, cli, tmp_path, name):
    folder = public("ibsi-suv") / f"DRO_{name}"
    cli("convert", folder, "-o", tmp_path / "suv.nii.gz")
    suv, mask = (
        nibabel.as_closest_canonical(nibabel.load(p))
        for p in (tmp_path / "suv.nii.gz", folder / "mask/DRO_mask.nii.gz")
    )
    np.testing.assert_allclose(suv.affine, mask.affine, atol=1e-3)
    inside = suv.get_fdata()[mask.get_fdata() > 0]
    assert np.percentile(inside, (0, 50, 100)) == pytest.approx((0.2, 1, 4), abs=0.03 if name == "2_3" else 0.005)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("BQML_AC_DT_lessThan_S_DT_SIEMENS", 65e3 / 225e6 * 2 ** (3255 / 6586.2)),
        ("CPS_AND_BQML_AC_DT_-_S_DT", 69e3 / 388e6 * 2 ** ((3791.234 + 89.86) / 6586.2)),
        ("GE_MEDICAL_AND_BQML", 52e3 / 152022720 * 2 ** (4281 / 6586.2)),
        ("PHILIPS_BQML", 7.4645e-4),
        ("PHILIPS_CNTS_AND_BQML_SUV", 0.000551),
        ("PHILIPS_CNTS_AND_SUV", 0.000728),
        ("RADIOPHARM_DATETIME_UNDEFINED", 102e3 / 412e6 * 2 ** (3872.7 / 6586.2)),
        ("SIEMENS", 67e3 / 374e6 * 2 ** (8264 / 6586.2)),
    ],
)
def test_vendor_headers(public, tmp_path, name, factor):
    headers = json.loads((public("vendor-headers") / f"{name}-instances.json").read_text())
    datasets = dicom.series(np.full((4, 4, 3), 2000), Manufacturer=name.split("_")[0], StudyDate="20201217")
    for dataset, header in zip(datasets, headers):
        private = header.pop("PhilipsPETPrivateGroup")
        for key, tag in (("SUVScaleFactor", 0x70531000), ("ActivityConcentrationScaleFactor", 0x70531009)):
            if key in private:
                dataset.add_new(tag, "DS", private[key])
        dicom.edit([dataset], **{key: f"{x:.10g}" if isinstance(x, float) else x for key, x in header.items()})
    np.testing.assert_allclose(read_scan(dicom.save(datasets, tmp_path, implicit=True)).suv, 2000 * factor, rtol=2e-3)


@pytest.mark.parametrize(
    ("suv_type", "men", "women"),
    [("LBM", 57.8, 51.22), ("LBMJAMES128", 56.52, 51.22), ("LBMJANMA", 55.857, 45.197), ("IBW", 72.38, 66.43)],
)
@pytest.mark.parametrize("sex", "MFO")
def test_lean_and_ideal_mass(tmp_path, suv_type, men, women, sex):
    mass = {"M": men, "F": women, "O": (men + women) / 2}[sex]
    check(dicom.series(SUV * mass / 70, Units="GML", SUVType=suv_type, PatientSex=sex), tmp_path)


def test_body_surface_with_height_in_cm(tmp_path):
    scan = check(dicom.series(SUV * 18.481 / 70, Units="CM2ML", PatientSize=175), tmp_path)
    assert "read as cm" in scan.warnings[0]


def test_stored_suv_needs_neither_weight_nor_dose(tmp_path):
    check(dicom.series(SUV, Units="GML", PatientWeight=None, RadiopharmaceuticalInformationSequence=None), tmp_path)


@pytest.mark.parametrize(
    ("units", "to_bq_ml", "to_suv", "stored"),
    [("CNTS", "2", "9", BQ_ML_PER_SUV / 2), ("CNTS", "0", "0.002", 500), ("BQML", "2", "9", BQ_ML_PER_SUV)],
)
@pytest.mark.parametrize("block", [None, 0x10, 0x11])
def test_philips_factors(tmp_path, units, to_bq_ml, to_suv, stored, block):
    datasets = dicom.series(SUV * stored, Units=units, Manufacturer="Philips")
    for dataset in datasets:
        if block:
            dataset.add_new(0x70530000 | block, "LO", "Philips PET Private Group")
        dataset.add_new(0x70530009 | (block or 0x10) << 8, "DS", to_bq_ml)
        dataset.add_new(0x70530000 | (block or 0x10) << 8, "DS", to_suv)
    check(datasets, tmp_path, implicit=True)


BEDS = {"AcquisitionTime": lambda n: f"11{10 + 5 * n}00", "SeriesTime": "123000"}


@pytest.mark.parametrize(
    ("changes", "seconds", "rule"),
    [
        ({"DecayCorrection": "ADMIN", "RadiopharmaceuticalStartTime": None}, 0, "ADMIN"),
        ({"DecayCorrection": "NONE", **BEDS}, 4200 + 300 * np.arange(4) + average_time(180), "NONE"),
        (
            {"AcquisitionTime": lambda n: f"11{15 - 5 * n:02d}01", "FrameReferenceTime": 1e6},
            3600,
            "matches the earliest",
        ),
        ({**BEDS, "FrameReferenceTime": lambda n: round(1000 * (600 + 300 * n + average_time(180)))}, 3600, "plus the"),
        (
            {**BEDS, "FrameReferenceTime": lambda n: 1000 * (600 + 300 * n), "Manufacturer": "GE MEDICAL SYSTEMS"},
            3600,
            "Time less",
        ),
        (
            {"SeriesTime": "130000", "FrameReferenceTime": lambda n: 2e5 * n, "Manufacturer": "GE HEALTHCARE"},
            3600,
            "Time less",
        ),
        ({"AcquisitionTime": "112000"}, 3600, "before the earliest"),
        (
            {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"},
            3600,
            "START",
        ),
        ({"RadiopharmaceuticalStartDateTime": "19990505100000"}, 3600, "START"),
        ({"RadiopharmaceuticalStartDateTime": "20250131"}, 3600, "START"),
        ({"RadiopharmaceuticalStartDateTime": "20250131090000+0000", "TimezoneOffsetFromUTC": "+0100"}, 3600, "START"),
        ({"PatientWeight": 70000, "RadionuclideTotalDose": 350}, 3600, "START"),
    ],
)
def test_decay_rules(tmp_path, changes, seconds, rule):
    scan = check(dicom.series(SUV * bq_ml(seconds), **changes), tmp_path)
    assert rule in scan.derivation["decay_rule"]
    assert (scan.derivation["weight_kg"], scan.derivation["dose_bq"]) == (70, 350e6)


@pytest.mark.parametrize(
    ("tag", "creator", "seconds"),
    [
        (0x00711022, "SIEMENS MED PT", 2400),
        (0x0009100D, "GEMS_PETD_01", 2400),
        (0x0009100D, None, 2400),
        (0x0009100D, "ACME", 3600),
    ],
)
def test_private_times_come_first(tmp_path, tag, creator, seconds):
    datasets = dicom.series(SUV * bq_ml(seconds))
    for dataset in datasets:
        if creator:
            dataset.add_new(tag & 0xFFFF0000 | 0x10, "LO", creator)
        dataset.add_new(tag, "DT", "20250131104000.00")
    check(datasets, tmp_path, implicit=True)


@pytest.mark.parametrize(
    ("half_life", "changes", "seconds"),
    [
        (4057.7, {"RadiopharmaceuticalStartTime": "060000"}, 5 * 3600),
        (282276, {"RadiopharmaceuticalStartDateTime": "20250128100000"}, 73 * 3600),
    ],
)
def test_delayed_scans(tmp_path, half_life, changes, seconds):
    check(dicom.series(SUV * bq_ml(seconds, half_life), RadionuclideHalfLife=half_life, **changes), tmp_path)


def test_enhanced(tmp_path):
    check(dicom.enhanced(dicom.series(SUV * BQ_ML_PER_SUV, SeriesTime="120000")), tmp_path / "activity")
    check(dicom.enhanced(dicom.series(SUV), unit="{SUVbw}g/ml"), tmp_path / "suv")
    undecayed = dicom.series(SUV * bq_ml(4200 + 300 * np.arange(4) + average_time(180)), **BEDS)
    check(dicom.enhanced(undecayed, DecayCorrected="NO", DecayCorrectionDateTime=None), tmp_path / "none")
    with pytest.raises(Refusal, match="no attenuation correction"):
        check(dicom.enhanced(dicom.series(SUV), AttenuationCorrected="NO"), tmp_path / "uncorrected")


def test_tiny_slopes_that_vary_give_a_uniform_volume(tmp_path):
    datasets = dicom.series(
        np.ones((6, 5, 4)),
        RescaleSlope=lambda n: f"{1e-8 * 2**n:.4g}",
        PixelData=lambda n: np.full(30, 24000 >> n, "<u2").tobytes(),
    )
    check(datasets, tmp_path, np.full(SUV.shape, 2.4), suv_factor=1e4)


def test_intercept_and_signed_pixels(tmp_path):
    stored = np.full(30, -101, "<i2").tobytes()
    changes = {"PixelRepresentation": 1, "PixelData": stored, "RescaleSlope": 0.01, "RescaleIntercept": 2.5}
    check(dicom.series(SUV, Units="GML", **changes), tmp_path, np.full(SUV.shape, 1.49))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"PatientWeight": None}, "PatientWeight.*missing.*`weight=`"),
        ({"PatientWeight": 0}, "PatientWeight.*`weight=`"),
        ({"PatientWeight": lambda n: 70 + n}, "PatientWeight.*differs"),
        ({"RadionuclideTotalDose": None}, "RadionuclideTotalDose.*`dose=`"),
        ({"RadionuclideTotalDose": 350e3}, "not plausible.*`dose=`"),
        ({"RadionuclideHalfLife": None}, "RadionuclideHalfLife.*`half_life=`"),
        ({"RadiopharmaceuticalStartTime": None}, "StartTime.*`injection_time=`"),
        ({"RadiopharmaceuticalStartTime": "020000"}, "9.0 hours"),
        ({"RadiopharmaceuticalStartDateTime": "20250131090000"}, "two injection times"),
        ({"RadionuclideHalfLife": 45723}, "no date"),
        ({"RadionuclideHalfLife": 282276, "RadiopharmaceuticalStartDateTime": "20240128100000"}, "hours before"),
        ({"SeriesTime": "120000"}, "no START rule"),
        ({**BEDS, "FrameReferenceTime": 0}, "no START rule"),
        ({"DecayCorrection": None}, "DecayCorrection"),
        ({"DecayCorrection": "NONE", "ActualFrameDuration": None}, "ActualFrameDuration"),
        ({"Units": "PROPCNTS"}, "PROPCNTS"),
        ({"Units": "CPS"}, "CPS"),
        ({"Units": "CNTS"}, "without a Philips factor"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSize": None}, "`height=`"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSex": None}, "`sex=`"),
        ({"Units": "GML"}, "looks like Bq/mL"),
        ({"RescaleSlope": lambda n: None if n == 2 else 1}, "RescaleSlope"),
        ({"RescaleSlope": lambda n: 0 if n == 2 else 1}, "RescaleSlope"),
        ({"CorrectedImage": ["DECY"]}, "no attenuation correction"),
        ({"CorrectedImage": None}, "CorrectedImage"),
    ],
)
def test_refusals(tmp_path, changes, reason):
    with pytest.raises(Refusal, match=reason):
        read_scan(dicom.save(dicom.series(SUV * BQ_ML_PER_SUV, **changes), tmp_path))


@pytest.mark.parametrize(
    ("option", "value", "factor"),
    [
        ("--weight", 84, 1.2),
        ("--dose", 175, 2),
        ("--dose", 175e6, 2),
        ("--injection-time", "9:30", 2 ** (1800 / HALF_LIFE)),
        ("--injection-time", "2025-01-31T10:30:00", 2 ** (-1800 / HALF_LIFE)),
        ("--half-life", 3600, 2 / 2 ** (3600 / HALF_LIFE)),
    ],
)
@pytest.mark.parametrize(("units", "stored"), [("BQML", BQ_ML_PER_SUV), ("GML", 1)])
def test_each_option_changes_the_suv(cli, tmp_path, option, value, factor, units, stored):
    cli(
        "convert",
        dicom.save(dicom.series(SUV * stored, Units=units), tmp_path / "in"),
        "-o",
        tmp_path / "suv.nii",
        option,
        value,
    )
    np.testing.assert_allclose(nibabel.load(tmp_path / "suv.nii").get_fdata(), SUV * factor, rtol=4e-4)


def test_options_supply_what_is_missing(tmp_path):
    lean = dicom.series(
        SUV * 51.22 / 70, Units="GML", SUVType="LBM", PatientSex=None, PatientSize=None, PatientWeight=None
    )
    assert check(lean, tmp_path / "a", sex="female", height=175, weight=70).derivation["given_by_user"] == [
        "height",
        "sex",
        "weight",
    ]
    bare = dicom.series(SUV * BQ_ML_PER_SUV, RadiopharmaceuticalInformationSequence=None)
    check(bare, tmp_path / "b", dose=350, half_life=HALF_LIFE, injection_time="10:00")
    admin = dicom.series(SUV * bq_ml(0), DecayCorrection="ADMIN")
    check(admin, tmp_path / "c", SUV * 2 ** (600 / HALF_LIFE), injection_time="09:50")


@given(st.data())
def test_a_damaged_header_gives_the_right_suv_or_a_refusal(tmp_path_factory, data):
    datasets = dicom.series(SUV * BQ_ML_PER_SUV)
    everywhere = data.draw(st.booleans())
    keywords = [element.keyword for element in datasets[0].iterall() if not element.keyword.startswith("SOP")]
    keyword = data.draw(st.sampled_from(keywords))
    damage = data.draw(st.sampled_from(["remove", "empty", "garble", "cut"]))
    victims = datasets if everywhere else [data.draw(st.sampled_from(datasets))]
    if damage == "remove":
        dicom.edit(victims, **{keyword: None})
    elements = [element for victim in victims for element in victim.iterall() if element.keyword == keyword]
    for element in elements if damage == "empty" else []:
        element.clear()
    folder = dicom.save(datasets, tmp_path_factory.mktemp("damaged"))
    for victim in victims:
        path = folder / f"{datasets.index(victim):04d}.dcm"
        content = path.read_bytes()
        if damage == "cut":
            path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
        elif damage == "garble" and elements[0].VR in ("DS", "IS", "TM", "DA", "CS"):
            tag = elements[0].tag
            at = (
                content.index(
                    tag.group.to_bytes(2, "little") + tag.element.to_bytes(2, "little") + elements[0].VR.encode()
                )
                + 8
            )
            path.write_bytes(content[:at] + b"?" + content[at + 1 :])
    try:
        scan = read_scan(folder)
    except Refusal as error:
        assert "\n" not in str(error)
    else:
        np.testing.assert_allclose(scan.suv, SUV, rtol=4e-4)
