// Settings that persist in the browser between visits. Without site data they last for one visit.

const KEY_PREFIX = "nearkin-";

export function loadPreference(name) {
  try {
    return localStorage.getItem(KEY_PREFIX + name);
  } catch {
    return null;
  }
}

export function savePreference(name, value) {
  try {
    localStorage.setItem(KEY_PREFIX + name, value);
  } catch {
    // The browser blocks site data.
  }
}
