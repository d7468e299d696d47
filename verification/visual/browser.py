"""The program that takes screenshots. It runs in the sandbox and imports nothing of Tendril's.

It reads its order as JSON on stdin, and leaves PNG files and found.json in its working directory.
"""

import json
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Error, Page, TimeoutError, sync_playwright

VIEWPORTS: dict[str, dict[str, Any]] = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}
STEADY: dict[str, Any] = {"locale": "en-US", "timezone_id": "UTC", "reduced_motion": "reduce"}
# Without these, a pixel can depend on which part of the page was painted first.
STEADY_PAINT = ["--disable-gpu", "--disable-partial-raster", "--disable-skia-runtime-opts", "--disable-lcd-text"]
# Playwright stops CSS animations. These stop the others: GIFs, progress bars, videos and SVG.
STILL_IMAGES = "--blink-settings=imageAnimationPolicy=2"
STILL_STYLE = "progress:indeterminate { appearance: none !important }"
STILL_MEDIA = """() => {
    for (const video of document.querySelectorAll("video")) { video.pause(); video.currentTime = 0 }
    for (const svg of document.querySelectorAll("svg")) { svg.pauseAnimations(); svg.setCurrentTime(0) }
}"""
# Chromium draws its address bar's menus with web pages of their own, which cost as much as the screenshots do.
UNSEEN_FEATURES = "WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI"
# It heeds only the last --disable-features, so ours repeats what Playwright turns off.
PLAYWRIGHTS_FEATURES = """
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades HttpsFirstBalancedModeAutoEnable
    LensOverlay MediaRouter PaintHolding SuppressFullscreenFromUnfocusedView ThirdPartyStoragePartitioning
    AvoidCorsURLLoaderRestartOnRedirect TcpPortRandomizationWin OptimizationHints NetworkTimeServiceQuerying AimEnabled
    PreconnectToSearch msForceBrowserSignIn msEdgeUpdateLaunchServicesPreferredVersion
"""
FEATURES_OFF = f"--disable-features={','.join(UNSEEN_FEATURES.split() + PLAYWRIGHTS_FEATURES.split())}"
MAX_PIXELS = 25_000_000
QUIET_MS = 5000  # a page that polls is never idle, and is photographed all the same
TRIES = 10
PROBLEM_CHARS = 500


class PageProblem(Exception):
    pass


def main() -> None:
    order = json.load(sys.stdin)
    shots: list[dict[str, str]] = []
    problems: list[str] = []
    with socket.socket() as nowhere, sync_playwright() as playwright:
        nowhere.bind(("127.0.0.1", 0))
        fence = _fence(order["port"], nowhere.getsockname()[1])
        browser = playwright.chromium.launch(
            executable_path=order["chromium"], args=[*STEADY_PAINT, STILL_IMAGES, FEATURES_OFF, *fence]
        )
        for path in order["pages"]:
            for viewport in VIEWPORTS:
                file = Path(f"{len(shots)}.png")
                errors = _visit(browser, f"http://localhost:{order['port']}{path}", viewport, file)
                problems += [f"{path}: {_printable(error)}" for error in errors]
                if file.exists():
                    shots.append({"page": path, "viewport": viewport, "file": file.name})
    Path("found.json").write_text(json.dumps({"shots": shots, "problems": list(dict.fromkeys(problems))}))


def _fence(port: int, closed_port: int) -> list[str]:
    """Send all but the gate's own server to a proxy that refuses. Unlike routing, this holds redirects and sockets."""
    return [
        f"--proxy-server=127.0.0.1:{closed_port}",
        f"--proxy-bypass-list=<-loopback>;localhost:{port};127.0.0.1:{port}",
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
        "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    ]


def _visit(browser: Browser, url: str, viewport: str, file: Path) -> list[str]:
    errors: list[str] = []
    with browser.new_context(accept_downloads=False, **VIEWPORTS[viewport], **STEADY) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(f"uncaught {error.name}: {error.message}"))
        try:
            response = page.goto(url)
            if response and response.status >= 400:
                errors.append(f"answered with HTTP {response.status}")
            with suppress(TimeoutError):
                page.wait_for_load_state("networkidle", timeout=QUIET_MS)
            file.write_bytes(_still_picture(page))
        except (Error, PageProblem) as error:
            errors.append(str(error).partition("\nCall log:")[0])
    return errors[:10]


def _still_picture(page: Page) -> bytes:
    if page.evaluate("document.documentElement.scrollWidth * document.documentElement.scrollHeight") > MAX_PIXELS:
        raise PageProblem(f"is larger than {MAX_PIXELS:,} pixels")
    page.evaluate(STILL_MEDIA)
    picture = b""
    for _ in range(TRIES):
        previous, picture = picture, page.screenshot(full_page=True, animations="disabled", style=STILL_STYLE)
        if picture == previous:
            return picture
    raise PageProblem("never stops changing")


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:PROBLEM_CHARS])


if __name__ == "__main__":
    main()
