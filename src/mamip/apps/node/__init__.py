"""`mamip serve`: a DICOM node that receives studies, reads them, and sends the results on."""
