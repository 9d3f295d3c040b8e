"""Label, run and name files, as text in and text out."""
