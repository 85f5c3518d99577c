// The packages come from a checkout of Ports. An app that has installed @eli-ai/react needs none of this.
const library = `${process.env.PORTS_CHECKOUT}/libs/react`;

export default {
  resolve: {
    alias: {
      "@eli-ai/react/styles.css": `${library}/styles.css`,
      "@eli-ai/react": `${library}/src/index.ts`,
      "react-dom": `${library}/node_modules/react-dom`,
      react: `${library}/node_modules/react`,
    },
  },
  build: {
    // The first versions with light-dark().
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
};
