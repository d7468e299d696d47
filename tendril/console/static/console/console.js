// The console works without this but for live updates, long diffs, line comments and keys.
(() => {
  const PULSE_MS = 400, RESTING_PULSE_MS = 1500, REFRESH_MS = 3000, STEPS_KEPT = 600;
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, selector, handle, capture) =>
    document.addEventListener(type, (event) => {
      const target = event.target.closest?.(selector);
      if (target) handle(target, event);
    }, capture);
  const isWriting = (root) => all("textarea", root).some((box) => box.value || box === document.activeElement);

  async function get(url) {
    const reply = await fetch(url, { headers: { "X-Refresh": "1" } });
    if (reply.redirected) throw new Error("You are signed out. Reload the page.");
    if (!reply.ok) throw new Error(reply.status === 409 ? await reply.text() : "That did not load. Try again.");
    return reply;
  }

  // Calls `step` for as long as the page is open, and waits as long as it says. A failure only slows it down.
  async function repeat(step, wait) {
    for (;;) {
      await new Promise((resume) => setTimeout(resume, wait));
      wait = document.hidden ? RESTING_PULSE_MS : await step().catch(() => REFRESH_MS);
    }
  }

  // Live pages

  async function refresh(mayReplace) {
    const fresh = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
    for (const region of all("[data-region]").filter(mayReplace)) {
      const replacement = fresh.getElementById(region.id);
      if (!replacement) continue;
      for (const fold of all("details[id][open]:not(.file)", region)) fresh.getElementById(fold.id)?.setAttribute("open", "");
      region.replaceWith(replacement);
    }
    showEndOfLog();
  }

  function showEndOfLog() {
    const log = one("[data-after]");
    if (log) log.scrollTop = log.scrollHeight;
  }

  async function pulse() {
    const plan = one("[data-pulse]"), log = one("[data-after]");
    const news = await (await get(`${plan.dataset.pulse}?after=${log?.dataset.after ?? 0}`)).json();
    if (log && news.html) {
      const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (news.replace) log.replaceChildren();
      log.insertAdjacentHTML("beforeend", news.html);
      log.dataset.after = news.after;
      while (log.children.length > STEPS_KEPT) log.firstElementChild.remove();
      if (following) showEndOfLog();
    }
    if (news.mark !== plan.dataset.mark) {
      // All or nothing, so that the Merge button always belongs to the diff beside it.
      if (isWriting(plan)) one("[data-stale]").hidden = false;
      else await refresh((region) => !isWriting(region));
    }
    return news.running ? PULSE_MS : RESTING_PULSE_MS;
  }

  async function refreshHome() {
    // No row moves while it is pointed at or has the focus: the next click might be another plan's Merge.
    const isInUse = (region) => isWriting(region) || one("li:hover, li:focus-within", region);
    await refresh((region) => !isInUse(region));
    return REFRESH_MS;
  }

  // The diff

  async function load(button) {
    button.disabled = true;
    try {
      button.outerHTML = await (await get(button.dataset.load)).text();
    } catch (error) {
      Object.assign(button, { disabled: false, textContent: error.message });
    }
  }

  function commentOn(line) {
    const model = one("[data-comment-form] form");
    if (!model || line.matches(".hunk")) return;
    if (!line.nextElementSibling?.matches("form")) {
      const form = model.cloneNode(true), file = line.closest(".file"), fields = form.elements;
      fields.path.value = file.dataset.path;
      fields.line.value = line.children[1].textContent;
      fields.text.value = line.matches(".del") ? `On the removed line \`${line.children[2].textContent.trim()}\`: ` : "";
      fields.next.value = `${location.pathname}#${file.id}`;
      form.insertAdjacentHTML("beforeend", '<button type="button" class="button quiet" data-discard>Discard</button>');
      line.after(form);
    }
    line.nextElementSibling.elements.text.focus();
  }

  // Comments are saved in place, so that a long review keeps its position and its other unsent comments.
  async function saveComment(form, event) {
    event.preventDefault();
    const reply = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
    const page = new DOMParser().parseFromString(reply ? await reply.text() : "", "text/html");
    const saved = reply?.redirected && all("#comments .comment", page).pop();
    if (!saved) {
      const why = one("[role=alert]", page)?.textContent ?? "The comment was not saved. Try again.";
      form.elements.text.setCustomValidity(why);
      return form.reportValidity();
    }
    form.closest(".lines").focus({ preventScroll: true });
    form.replaceWith(saved.cloneNode(true));
    if (one("#plan", page).dataset.mark !== one("#plan").dataset.mark) return;
    for (const part of [".standing", "#comments"]) if (!isWriting(one(part))) one(part).replaceWith(one(part, page));
  }

  function walkLines(lines, event) {
    if (event.target !== lines) return;
    const rows = all(".line:not(.hunk)", lines), current = one(".chosen", lines);
    const move = { ArrowDown: 1, ArrowUp: -1, j: 1, k: -1 }[event.key];
    if (event.key === "Enter" && current) commentOn(current);
    else if (move) {
      const next = rows[rows.indexOf(current) + move];
      if (!next) return;
      current?.classList.remove("chosen");
      next.classList.add("chosen");
      next.scrollIntoView({ block: "nearest" });
    } else return;
    event.preventDefault();
  }

  on("click", "[data-load]", load);
  on("toggle", ".file[open]", (file) => one("[data-first]", file)?.click(), true);
  on("click", ".line > span", (number) => commentOn(number.parentElement));
  on("click", "[data-discard]", (button) => button.form.remove());
  on("submit", ".lines form", saveComment);
  on("input", ".lines textarea", (box) => box.setCustomValidity(""));
  on("keydown", ".lines", walkLines);

  // Forms and keys

  on("change", "[data-filters] select", (select) => select.form.requestSubmit());
  on("click", "[data-copy]", async (button) => {
    getSelection().selectAllChildren(button.previousElementSibling);
    if (!navigator.clipboard) return; // over plain HTTP; the text is selected, at least
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  });
  on("keydown", "textarea", (box, event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form.requestSubmit();
    if (event.key === "Escape") box.blur();
  });

  let lastKey = "";
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, .lines")) return;
    const after = lastKey, move = { j: 1, k: -1 }[event.key];
    lastKey = event.key;
    if (after === "g") all("[data-go]").find((link) => link.dataset.go === event.key)?.click();
    else if (event.key === "/" && one("[type=search]")) {
      event.preventDefault();
      one("[type=search]").focus();
    } else if (move) {
      const links = all("[data-item], .data-row th a, .file > summary");
      const at = links.findIndex((link) => link.closest("li, tr, details").contains(document.activeElement));
      links[at + move]?.focus();
    }
  });

  document.addEventListener("alpine:initialized", showEndOfLog); // Unfold hides the page until then
  addEventListener("load", () => {
    // A stack's diffs load as they come near the screen.
    const watcher = new IntersectionObserver((entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        watcher.unobserve(target);
        load(target);
      }
    }, { rootMargin: "600px" });
    for (const button of all("[data-when-seen]")) watcher.observe(button);
    showEndOfLog();
    if (one("[data-pulse]")) repeat(pulse, PULSE_MS);
    if (one("[data-refresh]")) repeat(refreshHome, REFRESH_MS);
  });
})();
