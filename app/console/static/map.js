// Zooming and moving the map of items. Points keep their size, and get a title wherever there is room.

const MOST_ZOOM = 60;
const MARGIN = 24;
const LABEL_HEIGHT = 20;

function awaken(map) {
  const points = [...map.querySelectorAll("a")].map((link) => ({
    link,
    x: Number(link.dataset.x),
    y: Number(link.dataset.y),
    label: link.querySelector("text"),
    length: link.querySelector("text").getComputedTextLength(),
  }));
  // The zoom, and the place on the map, from 0 to 1, that is in the middle.
  let view = { zoom: 1, x: 0.5, y: 0.5 };
  const scale = () => [map.clientWidth, map.clientHeight].map((size) => (size - 2 * MARGIN) * view.zoom);

  function draw() {
    const { clientWidth: width, clientHeight: height } = map;
    const [across, down] = scale();
    const placed = points.map(({ x, y, ...rest }) => ({
      x: width / 2 + (x - view.x) * across,
      y: height / 2 + (y - view.y) * down,
      ...rest,
    }));
    const bright = placed.filter(({ link }) => !link.classList.contains("faded"));
    const taken = [];
    for (const { link, label, length, x, y } of placed) {
      const end = x + 16 + length;
      const fits =
        x > 0 && end < width && y > 0 && y < height && taken.length < (width * view.zoom) / 60 &&
        !link.classList.contains("faded") &&
        bright.every((other) => Math.abs(other.y - y) > LABEL_HEIGHT / 2 || other.x <= x || end < other.x) &&
        taken.every((other) => Math.abs(other.y - y) > LABEL_HEIGHT || other.end < x || end < other.x);
      if (fits) taken.push({ x, y, end });
      link.setAttribute("transform", `translate(${x} ${y})`);
      if (fits !== label.hasAttribute("data-shown")) {
        label.toggleAttribute("data-shown", fits);
        label.setAttribute("visibility", fits ? "visible" : "hidden");
        if (fits) map.append(link);
      }
    }
  }

  function move(right, lower) {
    const [across, down] = scale();
    const within = (place) => Math.min(Math.max(place, 0), 1);
    view = { zoom: view.zoom, x: within(view.x + right / across), y: within(view.y + lower / down) };
  }

  // The point at this distance from the middle stays where it is.
  function zoom(factor, right = 0, lower = 0) {
    move(right, lower);
    view.zoom = Math.min(Math.max(view.zoom * factor, 1), MOST_ZOOM);
    move(-right, -lower);
  }

  const commands = {
    "+": () => zoom(1.6),
    "=": () => zoom(1.6),
    "-": () => zoom(1 / 1.6),
    0: () => (view = { zoom: 1, x: 0.5, y: 0.5 }),
    ArrowLeft: () => move(-60, 0),
    ArrowRight: () => move(60, 0),
    ArrowUp: () => move(0, -60),
    ArrowDown: () => move(0, 60),
  };

  function listen(target, name, act) {
    target.addEventListener(name, (event) => (act(event), draw()), { passive: false });
  }

  listen(map, "keydown", (event) => {
    if (!(event.key in commands) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    commands[event.key]();
  });
  listen(map, "wheel", (event) => {
    event.preventDefault();
    const { left, top, width, height } = map.getBoundingClientRect();
    zoom(2 ** (-event.deltaY / 300), event.clientX - left - width / 2, event.clientY - top - height / 2);
  });

  const fingers = new Map();
  let dragged = 0;
  map.addEventListener("pointerdown", (event) => (fingers.set(event.pointerId, event), (dragged = 0)));
  map.addEventListener("pointermove", (event) => {
    const before = fingers.get(event.pointerId);
    if (!before) return;
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    const other = [...fingers.values()].find((finger) => finger !== before);
    if (other) zoom(apart(event, other) / apart(before, other));
    else move(before.clientX - event.clientX, before.clientY - event.clientY);
    dragged += apart(event, before);
    fingers.set(event.pointerId, event);
    draw();
  });
  for (const name of ["pointerup", "pointercancel", "pointerleave"]) {
    map.addEventListener(name, (event) => fingers.delete(event.pointerId));
  }
  map.addEventListener("dragstart", (event) => event.preventDefault());
  map.addEventListener("click", (event) => dragged > 5 && event.preventDefault());

  const card = map.closest(".card");
  const hues = card.querySelectorAll("[data-hue]");
  card.querySelectorAll("[data-command]").forEach((button) => listen(button, "click", commands[button.dataset.command]));
  for (const button of hues) {
    listen(button, "click", () => {
      const hue = button.getAttribute("aria-pressed") === "true" ? null : button.dataset.hue;
      hues.forEach((other) => other.setAttribute("aria-pressed", other.dataset.hue === hue));
      points.forEach(({ link }) => link.classList.toggle("faded", hue !== null && !link.classList.contains(hue)));
    });
  }
  new ResizeObserver(draw).observe(map.parentElement);
}

function awakenNew() {
  for (const map of document.querySelectorAll(".map:not([data-awake])")) {
    map.dataset.awake = "";
    awaken(map);
  }
}

document.addEventListener("replaced", awakenNew);
awakenNew();
