// The console works without this but for live updates, long diffs, line comments, the slider and keys.
(() => {
  const PULSE_MS = 400, RESTING_PULSE_MS = 1500, REFRESH_MS = 3000, PATIENCE_MS = 30000, STEPS_KEPT = 600;
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, selector, handle, capture) =>
    document.addEventListener(type, (event) => {
      const target = event.target.closest?.(selector);
      if (target) handle(target, event);
    }, capture);
  const isWriting = (root) => all("textarea", root).some((box) => box.value || box === document.activeElement);

  class SignedOut extends Error {}
  const parse = (html) => new DOMParser().parseFromString(html, "text/html");

  async function get(url) {
    const reply = await fetch(url, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.redirected) throw new SignedOut("You are signed out. Reload the page.");
    if (!reply.ok) throw new Error(reply.status === 409 ? await reply.text() : "That did not load. Try again.", { cause: reply.status });
    return reply;
  }

  // Calls `step` for as long as the page is open, and waits as long as it says. The page says when that fails.
  async function repeat(step, wait) {
    for (;;) {
      await new Promise((resume) => setTimeout(resume, wait));
      try {
        if (document.hidden) wait = RESTING_PULSE_MS;
        else {
          if (document.body.dataset.trouble === "signed-out") await renewTokens();
          wait = await step();
          showTrouble("");
        }
      } catch (error) {
        showTrouble(error instanceof SignedOut ? "signed-out" : error.cause === 404 ? "gone" : "no-answer");
        wait = REFRESH_MS;
      }
    }
  }

  function showTrouble(trouble) {
    document.body.dataset.trouble = trouble;
    for (const note of all("[data-offline]")) note.hidden = note.dataset.offline !== trouble;
  }

  // Signing in again changes the token that every form needs.
  async function renewTokens() {
    const token = "[name=csrfmiddlewaretoken]", fresh = one(token, parse(await (await get(location.href)).text()));
    for (const field of all(token)) field.value = fresh.value;
  }

  // Live pages

  async function refresh(mayReplace) {
    const fresh = parse(await (await get(location.href)).text());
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
    } else if (news.preview !== one("#preview").dataset.mark) await refresh((region) => region.id === "preview");
    return news.running ? PULSE_MS : RESTING_PULSE_MS;
  }

  async function refreshList() {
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
  // Returns the plan's page as it is now, or nothing if the comment stays in its box with the reason.
  async function saveComment(form) {
    const reply = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
    const page = parse(reply ? await reply.text() : "");
    const saved = reply?.redirected && all("#comments .comment", page).pop();
    if (!saved) return void refuse(form.elements.text, one("[role=alert]", page)?.textContent ?? "The comment was not saved. Try again.");
    if (form.closest(".lines")) {
      form.closest(".lines").focus({ preventScroll: true });
      form.replaceWith(Object.assign(saved.cloneNode(true), { id: "" }));
    } else {
      form.reset();
      form.elements.text.blur();
    }
    if (one("#plan", page).dataset.mark !== one("#plan").dataset.mark) return page;
    for (const part of [".standing", "#comments"]) if (!isWriting(one(part))) one(part).replaceWith(one(part, page).cloneNode(true));
    return page;
  }

  function refuse(box, why) {
    for (let fold = box.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    box.setCustomValidity(why);
    box.reportValidity();
    box.setCustomValidity("");
  }

  const unsentComments = () => all(".lines form, [data-comment-form] form").filter((form) => form.elements.text.value.trim());

  // The comments that are still in their boxes go with the rest, unless the plan has news that the person has not seen.
  async function sendToAgent(unsent) {
    const seen = one("#plan").dataset.mark, expected = all("#comments .comment").length + unsent.length;
    let page;
    for (const form of unsent) if (!(page = await saveComment(form))) return;
    const send = one("form[data-action=revise]", page);
    if (send && one("#plan", page).dataset.mark === seen && all("#comments .comment", page).length === expected) {
      document.body.appendChild(Object.assign(send, { hidden: true })).submit();
    } else one("[data-not-sent]").hidden = false;
  }

  let isSaving = false;
  async function submitInPlan(form, event) {
    const unsent = unsentComments(), action = form.dataset.action;
    if (action === "comment" && !form.closest(".lines") && unsent.length < 2) return;
    if (action !== "comment" && !unsent.length) return;
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    try {
      if (action === "comment") await saveComment(form);
      else if (action === "revise") await sendToAgent(unsent);
      else {
        form.closest("[popover]")?.hidePopover();
        refuse(unsent[0].elements.text, "This comment is not saved yet. Save it or clear it first.");
      }
    } finally {
      isSaving = false;
    }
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

  // A form that is sent while signed out would end at the sign-in page, and its text with it.
  on("submit", "[data-trouble=signed-out] #content form", (form, event) => {
    event.preventDefault();
    one("[data-offline=signed-out] a").focus();
  });
  on("click", "[data-load]", load);
  on("toggle", ".file[open]", (file) => one("[data-first]", file)?.click(), true);
  on("click", ".line > span", (number) => commentOn(number.parentElement));
  on("click", "[data-discard]", (button) => button.form.remove());
  on("submit", "#plan form", (form, event) => event.defaultPrevented || submitInPlan(form, event));
  on("keydown", ".lines", walkLines);

  // Screenshots

  const slide = (slider) => slider.closest(".compare").style.setProperty("--at", `${slider.value}%`);
  function drag(pictures, event) {
    const slider = one("[data-slider]", pictures.closest(".compare")), box = pictures.getBoundingClientRect();
    if (!slider || !event.buttons) return;
    slider.value = (100 * (event.clientX - box.left)) / box.width;
    slide(slider);
  }

  on("input", "[data-slider]", slide);
  on("pointerdown", ".pictures", drag);
  on("pointermove", ".pictures", drag);

  // Forms and keys

  // Sending one answer reloads the page. Those in other boxes come back, still tied to the question that they were for.
  on("submit", "#content form", (sent, event) => {
    if (event.defaultPrevented) return;
    const others = all("form.action:has(textarea)").filter((form) => form !== sent && one("textarea", form).value);
    sessionStorage.unsent = JSON.stringify(others.map((form) => [form.action, form.elements.seen.value, one("textarea", form).value]));
  });
  function restoreUnsent() {
    for (const [action, seen, text] of JSON.parse(sessionStorage.unsent ?? "[]")) {
      const form = all("form.action").find((form) => form.action === action);
      if (!form) continue;
      form.elements.seen.value = seen;
      one("textarea", form).value = text;
    }
    sessionStorage.removeItem("unsent");
  }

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
    restoreUnsent();
    if (one("[data-pulse]")) repeat(pulse, PULSE_MS);
    if (one("[data-refresh]")) repeat(refreshList, REFRESH_MS);
  });
})();
