import warnings

import pytest

import steadyforest as sf


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file. There must be a notice that matches `notice`, or else none."""

    def read(content, notice=None, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if notice:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", sf.TableWarning)
                with pytest.warns(sf.TableWarning, match=notice):
                    return sf.read_table(path, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return sf.read_table(path, **options)

    return read
