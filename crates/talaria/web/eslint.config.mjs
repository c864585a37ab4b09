import js from "@eslint/js";
import { defineConfig } from "eslint/config";

export default defineConfig(js.configs.recommended, {
  rules: {
    // tsc knows the names of the browser and of Node.
    "no-undef": "off",
    "prefer-const": ["error", { destructuring: "all" }],
    eqeqeq: ["error", "smart"],
  },
});
