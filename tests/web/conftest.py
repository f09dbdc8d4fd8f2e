import json
import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import Error, sync_playwright
from web import samples
from web.driver import VIEWPORT, PageDriver, launch_chromium

import nearkin as nk
from nearkin import web
from nearkin.web.dispatcher import MessageDispatcher
from nearkin.web.protocol import decode_reply


def launch_or_skip(launch, playwright):
    try:
        return launch(playwright)
    except Error as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the browser did not start: {error.message.splitlines()[0]}")


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as instance:
        yield instance


@pytest.fixture(scope="package")
def browser(playwright):
    with launch_or_skip(launch_chromium, playwright) as chromium:
        yield chromium


@pytest.fixture(autouse=True)
def use_normal_map_priority(monkeypatch):
    """Other test processes keep every core busy, which would starve the neighbour map."""
    monkeypatch.setattr("nearkin.web.map_worker.NICENESS", 0)


@pytest.fixture
def lesson():
    return nk.Lesson(samples.create_birds()[0], 3)


@pytest.fixture
def start_server():
    """Return a function that starts a server, which stops with the test."""
    with ExitStack() as stack:
        yield lambda session, port=0, **options: stack.enter_context(
            web.serve(session, port=port, browser=False, block=False, **options)
        )


@pytest.fixture
def open_page(start_server, browser):
    """Return a function that opens a tab on a server, with options for its browser context.

    Each tab must end with no console error, and with no request to another host.
    """
    drivers = []
    with ExitStack() as stack:

        def open_tab(server, browser=browser, **options):
            options = {"viewport": VIEWPORT, "reduced_motion": "reduce"} | options
            context = stack.enter_context(browser.new_context(**options))
            drivers.append(PageDriver(context, server.url))
            return drivers[-1]

        yield open_tab
    for driver in drivers:
        assert driver.errors == []
        assert driver.hosts - {None} == {"127.0.0.1"}


@pytest.fixture
def driver(lesson, start_server, open_page):
    return open_page(start_server(lesson))


@pytest.fixture
def connect_client():
    """Return a function that gives `send(type, **fields)` for a session, without a server."""

    def connect(session):
        dispatcher = MessageDispatcher(session)
        return lambda type, **fields: decode_reply(
            dispatcher.handle_message(json.dumps({"type": type, **fields}))
        )

    return connect
