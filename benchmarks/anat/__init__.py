"""The T1w path against the ANTsPy recipe, against DLMUSE's labels, and on altered heads."""
