"""The page's types are the server's."""

import re

from perfboard import monitor
from perfboard.ui import forms, views
from tests.support import REPOSITORY


def test_each_type_of_the_page_has_the_fields_of_its_struct():
    source = (REPOSITORY / "web/src/app/state.ts").read_text()
    interfaces = dict(re.findall(r"interface (\w+) \{(.*?)\n\}", source, re.DOTALL))
    structs = {**vars(monitor), **vars(forms), **vars(views)}
    del interfaces["State"]

    assert len(interfaces) > 10
    for name, body in interfaces.items():
        assert set(re.findall(r"^  (\w+):", body, re.MULTILINE)) == set(
            structs[name].__struct_fields__
        ), name
