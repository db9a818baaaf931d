"""A unitary as plain text, in the ways that programs write it."""

import io

import numpy as np
import pytest
from helpers import cpu_backend, run_checked
from hypothesis import given
from hypothesis import strategies as st

from workloads.photonics import UserCircuit

pcvl = pytest.importorskip("perceval")

from workloads.photonics.circuits.matrix_text import read_matrix  # noqa: E402

U = np.array([[0.6, 0.48 - 0.64j], [0.8j, -0.48 - 0.36j]])  # it is not symmetric, so a transposed reading shows
CSV = "0.6,0.48-0.64i\n0.8i,-0.48-0.36i\n"
GERMAN = CSV.replace(",", ";").replace(".", ",")


def workload(tmp_path, content, state=(1, 0)):
    (tmp_path / "unitary.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return UserCircuit(str(tmp_path / "unitary.txt"), input_state=list(state), batch=1, kernel="reference")


def matrix_of(workload):
    (element,) = workload.circuit.elements
    return np.array(element.matrix)


def savetxt(matrix, **options):
    np.savetxt(file := io.StringIO(), matrix, **options)
    return file.getvalue()


FORMS = {
    "savetxt": savetxt(U),
    "savetxt with commas and a header": savetxt(U, delimiter=",", header="the chip, 2 modes"),
    "old savetxt": " (0.6+0j) (0.48+-0.64j)\n (0+0.8j) (-0.48+-0.36j)\n",
    "print": str(U),
    "list": str(U.tolist()),
    "pandas": ",0,1\n0,(0.6+0j),(0.48-0.64j)\n1,0.8j,(-0.48-0.36j)\n",
    "pandas without index": "0,1\n(0.6+0j),(0.48-0.64j)\n0.8j,(-0.48-0.36j)\n",
    "writematrix": "0.6+0i,0.48-0.64i\r\n0+0.8i,-0.48-0.36i\r\n",
    "MATLAB's display": "U =\n\n   0.6000 + 0.0000i   0.4800 - 0.6400i\n   0.0000 + 0.8000i  -0.4800 - 0.3600i\n",
    "mat2str": "[0.6+0i 0.48-0.64i;0+0.8i -0.48-0.36i]",
    "MATLAB's literal": "U = [0.6, 0.48-0.64i;\n     0.8i, -0.48-0.36i];\n",
    "Octave": "# name: U\n# type: complex matrix\n# rows: 2\n (0.6,0) (0.48,-0.64)\n (0,0.8) (-0.48,-0.36)\n\n",
    "Perceval": str(pcvl.Matrix(U)),
    "Perceval's formulas": "⎡3/5    12/25-16*I/25⎤\n⎣4*I/5  -12/25-sqrt(81)*I/25⎦\n",
    "spreadsheet": CSV,
    "remarks": "a,b,remark\n" + CSV.replace("\n", ",checked\n", 1) + "\nmeasured in May\n",
    "semicolons and decimal commas": ("\ufeffsep=;\n" + GERMAN).replace("\n", ";;\r\n"),
    "quoted": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.split()),
    "tabs in UTF-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "title and labels": "Größe 2, Lauf 7\n\n,in 1,in 2\n".encode("cp1252")
    + "".join(f"out {i},{line}\n" for i, line in enumerate(CSV.split())).encode(),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same_matrix(content, tmp_path):
    read = workload(tmp_path, content)
    np.testing.assert_allclose(matrix_of(read), U, atol=1e-15)
    assert not read.notes()


@given(st.integers(2, 7), st.sampled_from([" ", ",", ";", "\t"]), st.sampled_from(["complex", "real", "permutation"]))
def test_savetxt_comes_back_whole(size, delimiter, kind):
    rng = np.random.default_rng(size)
    real, imaginary = rng.normal(size=(2, size, size))
    if kind == "permutation":  # its rows may look like a header that counts the columns
        for matrix in (np.eye(size), np.eye(size)[::-1]):
            assert np.array_equal(read_matrix(savetxt(matrix, delimiter=delimiter, fmt="%d")), matrix)
        return
    matrix = np.linalg.qr(real + 1j * imaginary if kind == "complex" else real).Q
    assert np.array_equal(read_matrix(savetxt(matrix, delimiter=delimiter)), matrix)


def test_a_column_is_where_a_photon_enters(tmp_path):
    cycle = workload(tmp_path, "0 0 1\n1 0 0\n0 1 0\n", state=[1, 0, 0])
    assert run_checked(cycle, cpu_backend())[0]["probabilities"].tolist() == [[0, 1, 0]]


def test_a_rounded_matrix_is_made_unitary_with_a_note(tmp_path):
    read = workload(tmp_path, "0.707 0.707i\n0.707i 0.707\n")
    np.testing.assert_allclose(matrix_of(read), np.array([[1, 1j], [1j, 1]]) / 2**0.5, atol=1e-15)
    assert "No entry moved by more than 0.00011" in read.notes()[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0.71 0.71i\n0.71i 0.71\n", "not unitary.*three decimals"),
        (CSV.replace("0.8i", "O.8i"), "line 2, in column 1, 'O.8i' is not a number"),
        (CSV.replace("0.6,", "#NUM!,"), "line 1, in column 1, '#NUM!'"),
        (CSV.replace("0.6,", ","), "the cell is empty"),
        (CSV.replace("0.8i", "nan"), "'nan' is not a number"),
        ("0.6,0,0.48,-0.64\n0,0.8,-0.48,-0.36\n", "4 entries, but there are 2 rows.*in one cell"),
        ("in 2,in 1\n" + CSV, "in 2, in 1 show the modes out of order"),
        ("out 2,0,1\nout 1,1,0\n", "out of order"),
        ("1 0\n0 (1)\n", r"'\(1\)' is not a number"),
        ("1 0 0\n0 1 0\n", "3 entries, but there are 2 rows"),
        ("1 0\n0 1\n0 0\n", "3 rows"),
        ("x 0 0\n0 1 0\n0 0 1\n", "line 1, in column 1, 'x'"),
    ],
)
def test_a_bad_matrix_names_its_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        workload(tmp_path, content)
