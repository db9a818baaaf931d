from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sqlalchemy import make_url

from runner.support.redaction import escape_secrets, redact, without_hidden


@settings(max_examples=300)
@given(
    st.sampled_from(["http", "postgresql+psycopg"]),
    st.sampled_from(["ada", "ada.l", "ada@example.org"]),
    st.lists(st.sampled_from([*"ab1./@?# :;'é", "://"]), min_size=1, max_size=12).map("".join),
)
@example("http", "ada", "5000/x")
@example("postgresql+psycopg", "ada", "ab://cd")
def test_a_password_of_any_signs_is_hidden_and_still_works(scheme, user, password):
    uri, hidden = (f"{scheme}://{login}@host:5432/runs" for login in (f"{user}:{password}", "***"))
    for form in ("{}", "tracking.uri={}", "tracking.uri='{}'", "first line\nURI={}\nthird line, by me@example.org"):
        assert redact(form.format(uri)) == form.format(hidden)
    parts, url = urlsplit(escape_secrets(uri)), make_url(escape_secrets(uri))
    assert (unquote(parts.password), parts.hostname) == (url.password, url.host) == (password, "host")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mysql://u:p%40ss@host/db?sslmode=on&password=x#y z", "mysql://***@host/db?sslmode=on&password=***"),
        ("postgresql://u:12/34@host/db?user=me@work", "postgresql://***@host/db?user=me@work"),
        ("postgresql:///db?password=a@b", "postgresql:///db?password=***"),
        ("https://token@host/a@b", "https://***@host/a@b"),
        ("At http://u:a/b c@host (down), ask me@example.org", "At http://***@host (down), ask me@example.org"),
        ("GET 'https://host/?token=abc', twice", "GET 'https://host/?token=***', twice"),
        ("https://h/?accessToken=a&page=2&X-Amz-Signature=b", "https://h/?accessToken=***&page=2&X-Amz-Signature=***"),
        ("https://h/?authtoken=a&apiKey=b&pass=c", "https://h/?authtoken=***&apiKey=***&pass=***"),
        ("https://h/#access_token=a", "https://h/#access_token=***"),
        ("https://h/?password=ab://cd&x=1", "https://h/?password=***&x=1"),
        ("https://h/?next=https%3A%2F%2Fu%3Ap%40x", "https://h/?next=***"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dada%3BPWD%3Dx&a=1", "mssql+pyodbc:///?odbc_connect=***&a=1"),
        ("mssql+pyodbc:///?odbc_connect=DRIVER={SQL Server};Pwd=x y", "mssql+pyodbc:///?odbc_connect=***"),
        ("jdbc:sqlserver://h;user=ada;password=x;ssl=1", "jdbc:sqlserver://h;user=ada;password=***;ssl=1"),
        ("workload.dsn='Server=h; PWD=x y'", "workload.dsn='Server=h; PWD=***'"),
        ("PWD={a;b}}c};Server=h", "PWD=***;Server=h"),
        ("AccountName=a;AccountKey=b/c==;Suffix=d", "AccountName=a;AccountKey=***;Suffix=d"),
        ("from s3://a:b/c@x to ftp://d:e#f@y", "from s3://***@x to ftp://***@y"),
    ],
)
def test_secrets_in_values_and_sentences(text, expected):
    assert redact({"a": [text, 1]}) == {"a": [expected, 1]}
    assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "me@example.org",
        "https://example.org/@me?page=2",
        "http://host:5000/users/@me",
        "http://127.0.0.1:5000/?mail=me@example.org",
        "http://[::1]:5000/a@b",
        "Open http://host:5000, or ask me@example.org",
        "No answer from http://host: ask me@example.org",
        "https://example.org/?tokenizer=bert&max_tokens=5&monkey=1&author=ada&keyword=x",
        "Fastest: mine key=a, 2 ms; tied with mine key=b",
        "a=1;b=2",
        "sqlite:////home/me@work/a?key=1/mlflow.db",
    ],
)
def test_innocent_text_stays(text):
    assert redact(text) == escape_secrets(text) == text


def test_what_was_hidden_is_not_sent_as_a_password():
    assert without_hidden("mysql://***@host/db?password=***&ssl=on&token=***") == "mysql://host/db?ssl=on"
