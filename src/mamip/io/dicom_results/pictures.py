"""The result as secondary captures, for archives that show neither SEG nor SR."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from mamip.io.dicom_results.context import Context
from mamip.io.dicom_results.items import attach
from mamip.report.picture import marked_views, overview, with_text
from mamip.store.findings import RESEARCH_USE

_TURNS = 12
_ROWS_PER_PAGE = 40


def pictures(context: Context) -> list[Dataset]:
    """The overview, the table of lesions, and a turn of the MIP, all of one size."""
    result = context.result
    notice = ("Unlike the training data. " if context.findings.unlike_training_data else "") + RESEARCH_USE
    pages = [overview(result)]
    rows = [
        "\t".join(
            [str(lesion.id), *(f"{x:.2f}" for x in (lesion.volume_ml, lesion.suv_max, lesion.suv_peak, lesion.tla))]
        )
        for lesion in result.lesions
    ]
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        lines = ["Lesion\tmL\tSUVmax\tSUVpeak\tTLA", *rows[start : start + _ROWS_PER_PAGE], "", notice]
        pages.append(with_text([], lines))
    count = result.views.camera.count
    turn = sorted({n * count // _TURNS for n in range(_TURNS)})
    pages += [with_text([view], [notice]) for view in marked_views(result, turn)]
    size = max(page.width for page in pages), max(page.height for page in pages)
    images = []
    for number, page in enumerate(pages, 1):
        sheet = Image.new("RGB", size, "white")
        sheet.paste(page, ((size[0] - page.width) // 2, 0))
        image = context.new_object(SecondaryCaptureImageStorage, "OT", 904, number)
        image.set_pixel_data(np.asarray(sheet), "RGB", 8, generate_instance_uid=False)
        attach(image, ImageType=("DERIVED", "SECONDARY"), ConversionType="WSD", PatientOrientation="", Laterality="")
        images.append(image)
    return images
