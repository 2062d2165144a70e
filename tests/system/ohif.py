"""The OHIF viewer in Chromium, reading from an Orthanc. tests/system-programs.sh installs it."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.rig.processes import LOOPBACK, until

DIST = Path(__file__).parents[2] / "build/ohif/dist"
DICOM_WEB = {"Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"]}
_SOFTWARE_GL = ["--use-gl=angle", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
# In place of OHIF's own, which names servers on the internet.
_CONFIG = {
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "pacs",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "pacs",
            "configuration": {
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}
_CANVAS = "#viewerLayoutResizableViewportGridPanel .cornerstone-canvas"  # Thumbnails are drawn on others.
_SHOWN = """() => {
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport(
        services.viewportGridService.getActiveViewportId());
    const image = viewport?.getImageData?.();
    if (!image || viewport.viewportStatus !== "rendered") return null;
    const onCanvas = (index) => viewport.worldToCanvas(image.imageData.indexToWorld([...index, 0]));
    return {id: viewport.getCurrentImageId(), corners: [[0, 0], [1000, 0], [0, 1000]].map(onCanvas)};
}"""
# OHIF chooses which report's marks to show without redrawing. Whether they appear then depends on whether something
# else, such as the image or a thumbnail, happens to be drawn later. So the tests ask for the redraw themselves.
_REDRAW_MARKS = """() => cornerstoneTools.utilities.triggerAnnotationRenderForViewportIds(
    [services.viewportGridService.getActiveViewportId()])"""
_HAS_SERIES = """(count) => new Set(services.displaySetService.getActiveDisplaySets()
    .map((each) => each.SeriesInstanceUID)).size >= count"""
_DISPLAY_SET = """(uid) => services.displaySetService.getActiveDisplaySets()
    .find((each) => !each.madeInClient && each.instance?.SOPInstanceUID === uid).displaySetInstanceUID"""


@contextmanager
def browser():
    assert DIST.is_dir(), "OHIF is not installed: run `sh tests/system-programs.sh`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_SOFTWARE_GL)


class Viewer:
    """One study, open in a page. OHIF's files are served as if by the Orthanc, and no other host is reached."""

    def __init__(self, chromium, pacs, study_uid):
        self._origin = f"http://{LOOPBACK}:{pacs.http_port}"
        session = chromium.new_context(viewport={"width": 1500, "height": 900}, service_workers="block")
        session.route(lambda url: not url.startswith(f"{self._origin}/dicom-web/"), self._serve)
        session.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        self.page, self.errors = session.new_page(), []
        self.page.set_default_timeout(90_000)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(f"{self._origin}/viewer?StudyInstanceUIDs={study_uid}")
        self.page.locator(_CANVAS).wait_for()
        self.page.wait_for_function(_SHOWN)
        # The first image comes before the other series do. Until they are in, their list moves under the pointer.
        self.page.wait_for_function(_HAS_SERIES, arg=len(pacs.find("Series", StudyInstanceUID=study_uid)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()

    def _serve(self, route):
        name = urlsplit(route.request.url).path.lstrip("/")
        if not route.request.url.startswith(f"{self._origin}/"):
            route.abort()
        elif name == "app-config.js":
            route.fulfill(body=f"window.config = {json.dumps(_CONFIG)}", content_type="text/javascript")
        else:
            route.fulfill(path=DIST / name if (DIST / name).is_file() else DIST / "index.html")

    def open(self, series_description):
        self.page.locator("[data-cy^=study-browser-thumbnail]", has_text=series_description).dblclick()

    def accept(self):
        """Answer Yes to OHIF's offer to load what it previews."""
        self.page.locator("[data-cy=yes-hydrate-btn]").click()
        self.page.locator("[data-cy^=ModalityLoadBadge] :text-matches('SR|SEG')").wait_for(state="hidden")

    def captions(self):
        return " ".join(self.page.locator(".svg-layer tspan").all_text_contents())

    def wait_for_caption(self, text):
        def drawn():
            self.page.evaluate(_REDRAW_MARKS)
            return text in self.captions()

        until(drawn, f"OHIF to write {text!r}", every=0.2)

    def open_image(self, sop_instance_uid):
        self.page.locator(f"#thumbnail-{self.page.evaluate(_DISPLAY_SET, sop_instance_uid)}").dblclick()

    def wait_for(self, sop_instance_uid, shape, select, hide="none"):
        """Wait until the screen is still and `select` finds pixels on it, and return those on the image's own grid.

        `hide` is a selector of parts of the annotations to leave out.
        """
        last = None

        def settled():
            nonlocal last
            before, last = last, self._screen(sop_instance_uid, shape, hide)
            return last is not None and np.array_equal(before, last) and select(last).any()

        until(settled, "OHIF to draw", every=0.2)
        return select(last)

    def _screen(self, sop_instance_uid, shape, hide):
        shown = self.page.evaluate(_SHOWN)
        if not shown or f"/{sop_instance_uid}/" not in shown["id"]:
            return None
        self.page.evaluate(_REDRAW_MARKS)
        box = self.page.locator(_CANVAS).bounding_box()
        png = self.page.screenshot(clip=box, style=f".svg-layer :is({hide}) {{visibility: hidden}}")
        pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        to_grid = cv2.getAffineTransform(np.float32(shown["corners"]) - 0.5, np.float32([[0, 0], [1000, 0], [0, 1000]]))
        return cv2.warpAffine(pixels, to_grid, shape[::-1], flags=cv2.INTER_NEAREST)
