"""The tools that read, search and change files."""

from terret.core.messages import EditForm, Profile
from terret.core.tools import Tool
from terret.features.files.editing import apply_patch, edit, write
from terret.features.files.reading import read
from terret.features.files.searching import glob, grep

ALL_TOOLS = (read, write, edit, apply_patch, grep, glob)
_EDITORS = {EditForm.REPLACE: (edit,), EditForm.PATCH: (apply_patch,), EditForm.WHOLE_FILE: ()}


def tools_for(profile: Profile) -> tuple[Tool, ...]:
    """Those that the model is told about. The rest of ALL_TOOLS still work."""
    return (read, write) if profile.small else (read, write, *_EDITORS[profile.edit_form], grep, glob)
