import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["web/static/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["web/static/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Names come from streams, so they enter the page as text.
      "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "outerHTML" }, { property: "insertAdjacentHTML" }],
    },
  },
  { files: ["web/test/**"], languageOptions: { globals: globals.node } },
];
