from sksets import __version__

project = "sksets"
release = __version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = "sksets"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False
