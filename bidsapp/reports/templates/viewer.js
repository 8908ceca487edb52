// Three slices through a network, over the template. Volumes are RAS, with a byte for each voxel in C order.
for (const viewer of document.querySelectorAll(".viewer")) {
  const [choice, threshold, canvas, readout, source] = ["select", "input", "canvas", "output", "script"].map(
    (tag) => viewer.querySelector(tag),
  );
  const data = JSON.parse(source.textContent);
  const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const [brain, labels] = [bytes(data.brain), bytes(data.labels)];
  const [, ny, nz] = data.shape;
  const indexOf = ([x, y, z]) => (x * ny + y) * nz + z;
  const zoom = canvas.width / (2 * data.shape[0] + ny);
  let left = 0;
  const planes = [[1, 2, "P", "A"], [0, 2, "L", "R"], [0, 1, "L", "R"]].map(([across, up, low, high]) => {
    const [width, height] = [data.shape[across], data.shape[up]];
    const plane = { across, up, low, high, width, height, x: left, y: (canvas.height - height * zoom) / 2 };
    left += width * zoom;
    return plane;
  });
  let network, values, cursor;
  const zAt = (index) => ((values[index] - 128) / 127) * network.peak;

  function colourAt(index) {
    const [z, grey] = [zAt(index), brain[index]];
    if (Math.abs(z) < threshold.value) return [grey, grey, grey, 255];
    const pale = 200 * (1 - Math.abs(z) / network.peak);
    const colour = z > 0 ? [220, 40 + pale, 30 + pale / 2] : [20 + pale / 2, 90 + pale / 1.5, 220];
    return [...colour.map((part) => (network.faint ? (part + grey) / 2 : part)), 255];
  }

  function drawPlane(context, { across, up, low, high, width, height, x, y }) {
    const picture = new ImageData(width, height);
    const point = [...cursor];
    for (let pixel = 0; pixel < width * height; pixel++) {
      [point[across], point[up]] = [pixel % width, height - 1 - Math.floor(pixel / width)];
      picture.data.set(colourAt(indexOf(point)), 4 * pixel);
    }
    const small = Object.assign(document.createElement("canvas"), { width, height });
    small.getContext("2d").putImageData(picture, 0, 0);
    context.drawImage(small, x, y, width * zoom, height * zoom);
    context.fillStyle = "#f0e44288";
    context.fillRect(x + (cursor[across] + 0.5) * zoom, y, 1, height * zoom);
    context.fillRect(x, y + (height - cursor[up] - 0.5) * zoom, width * zoom, 1);
    context.fillStyle = "white";
    context.fillText(low, x + 14, 22);
    context.fillText(high, x + width * zoom - 26, 22);
  }

  function draw() {
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.font = "16px sans-serif";
    planes.forEach((plane) => drawPlane(context, plane));
    const millimetres = cursor.map((voxel, axis) => data.origin[axis] + voxel * data.step).join(", ");
    const region = data.regions[labels[indexOf(cursor)]] ?? "no atlas region";
    const z = zAt(indexOf(cursor)).toFixed(1);
    readout.textContent = `MNI ${millimetres}: z = ${z}; ${region}. Threshold |z| = ${threshold.value}.`;
  }

  function goToPeak() {
    network = data.networks[choice.selectedIndex];
    values = bytes(network.z);
    const top = values.reduce((best, _, index) => (Math.abs(zAt(index)) > Math.abs(zAt(best)) ? index : best), 0);
    cursor = [Math.floor(top / (ny * nz)), Math.floor(top / nz) % ny, top % nz];
    draw();
  }

  function follow(event) {
    if (!event.buttons) return;
    const [x, y] = [event.offsetX, event.offsetY].map((at) => (at * canvas.width) / canvas.clientWidth);
    const plane = planes.findLast((candidate) => candidate.x <= x) ?? planes[0];
    const within = (voxel, size) => Math.min(Math.max(Math.floor(voxel), 0), size - 1);
    cursor[plane.across] = within((x - plane.x) / zoom, plane.width);
    cursor[plane.up] = within(plane.height - (y - plane.y) / zoom, plane.height);
    draw();
  }

  choice.onchange = goToPeak;
  threshold.oninput = draw;
  canvas.onpointerdown = canvas.onpointermove = follow;
  goToPeak();
}
