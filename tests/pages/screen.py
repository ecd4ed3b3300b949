"""Looking at a page as its user does."""

import cv2
import numpy as np

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((one) => {
  const { left, right, width } = one.getBoundingClientRect();
  const spills = one.matches("td, th, li, label") && one.scrollWidth > Math.ceil(width);
  return width && (left < 0 || right > innerWidth || spills);
}).map((one) => one.outerHTML.slice(0, 80))"""


def wait(tab, condition):
    """Wait for a JavaScript expression to be true, and then for the page to be drawn."""
    tab.wait_for_function(f"() => {condition}")
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def pictures(tab, selector):
    """Return, as RGB, what one screenshot shows in each matching element."""
    boxes = [one.bounding_box() for one in tab.locator(selector).all()]
    screen = cv2.imdecode(np.frombuffer(tab.screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB)
    return [screen[round(b["y"]) :, round(b["x"]) :][: round(b["height"]), : round(b["width"])] for b in boxes]


def click_across(tab, selector, share):
    """Click at a share of an element's width."""
    target = tab.locator(selector).first
    box = target.bounding_box()
    target.click(position={"x": share * box["width"], "y": box["height"] / 2})


def cut_off(tab):
    """Return the elements that reach past the side of the window, or whose text spills out of them."""
    return tab.evaluate(CUT_OFF)
