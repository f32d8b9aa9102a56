import js from "@eslint/js";

// tsc knows the browser's names, and checks them.
export default [{ ignores: ["vendor/"] }, js.configs.recommended, { rules: { "no-undef": "off" } }];
