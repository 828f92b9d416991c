// Each request waits for the one before it, so a slow browser just asks less often.
const state = document.getElementById("state");

async function follow(name, pause) {
  let shown = "";
  for (;;) {
    let html;
    try {
      const response = await fetch(name);
      if (!response.ok) throw new Error(response.statusText);
      html = await response.text();
    } catch {
      state.textContent = "The run has ended or can't be reached. These are the last figures seen.";
      state.hidden = false;
      await new Promise((resume) => setTimeout(resume, 2000));
      continue;
    }
    if (html && html !== shown) {
      // The server has escaped all text, and the page's policy runs no script but this one.
      document.getElementById(name).innerHTML = shown = html;
    }
    if (html && name === "figures") state.hidden = true;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

follow("figures", 500);
follow("previews", 250);
