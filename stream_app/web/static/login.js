// The form for the token.

import { byId } from "./dom.js";

export function forgetToken() {
  if (sessionStorage.getItem("token")) sessionStorage.setItem("refused", "yes");
  sessionStorage.removeItem("token");
}

export function askForToken(then) {
  byId("refused").hidden = !sessionStorage.getItem("refused");
  [byId("login").hidden, byId("view").hidden] = [false, true];
  byId("token").focus();
  byId("login").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", byId("token").value);
    sessionStorage.removeItem("refused");
    event.target.reset();
    [byId("login").hidden, byId("view").hidden] = [true, false];
    then();
  };
}
