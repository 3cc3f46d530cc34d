/** This environment, without what `npm test` puts there about its own project. */
export const OUTSIDE_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package_|config_(local_)?prefix$)/.test(name)),
);
