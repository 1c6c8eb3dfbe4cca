import pytest

from rlperf.dashboard.bundle import bundle
from tests.support.repos import write


def test_a_module_sees_only_what_it_imports(browser, tmp_path):
    files = {
        "a.js": 'import { b } from "./x/b.js";\nwindow.seen = [b(), typeof c, typeof own];\n',
        "x/b.js": 'import { c } from "../c.js";\nconst own = 2;\nexport function b() { return c * own; }\n',
        "c.js": "const own = 3;\nexport const c = own;\n",
    }
    write(tmp_path, files)
    with browser.new_page() as page:
        page.add_script_tag(content=bundle(tmp_path / "a.js"))
        assert page.evaluate("seen") == [6, "undefined", "undefined"]
    write(tmp_path, {"a.js": 'import { own } from "./c.js";\n'})
    with pytest.raises(ValueError, match=r"imports own, which c\.js lacks"):
        bundle(tmp_path / "a.js")
