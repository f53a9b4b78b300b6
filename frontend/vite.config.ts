import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

// `npm run dev` passes API calls on to `standwatch serve`. The Host header is kept, so that it matches Origin.
const api = { target: "http://127.0.0.1:8020", ws: true, changeOrigin: false };

export default defineConfig({
  base: "/console/",
  // The server puts its own path before the addresses in the page. Those in scripts and styles must do without.
  experimental: { renderBuiltUrl: (_, { hostType }) => ({ relative: hostType !== "html" }) },
  plugins: [react()],
  build: {
    outDir: "../standwatch/api/console",
    emptyOutDir: true,
    assetsInlineLimit: 0, // the content security policy allows no data: URL
    license: { fileName: "assets/licenses.txt" },
  },
  server: { proxy: { "/agent": api, "/auth": api, "/health": api, "/ws": api } },
  test: { environment: "happy-dom", globals: true, testTimeout: 30_000, maxWorkers: 1 },
});
