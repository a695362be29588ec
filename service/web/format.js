// Numbers and names, as people read them.

const NONE = "–";
const signed = (text) => text.replaceAll("-", "−");

export function number(value, digits = 4) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e12) return signed(value.toExponential(digits - 1));
  if (size >= 10 ** (digits - 1)) return fixed(value, 0);
  return signed(value.toPrecision(digits));
}

export function fixed(value, decimals) {
  if (value == null) return NONE;
  return signed(value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals }));
}

export const count = (value, noun) => `${fixed(value, 0)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (value, decimals = 0) => (value == null ? NONE : `${fixed(100 * value, decimals)}%`);
export const pValue = (value) => (value != null && value < 0.001 ? "< 0.001" : fixed(value, 3));
export const words = (code) => code.replaceAll("_", " ");
export const sentence = (code) => words(code).replace(/^./, (letter) => letter.toUpperCase());
export const level = (model) => `${Number((100 * model.request.confidence_level).toPrecision(6))}%`;

export function interval({ lower, upper }, digits = 4) {
  if (lower == null && upper == null) return NONE;
  return `${lower == null ? "−∞" : number(lower, digits)} to ${upper == null ? "∞" : number(upper, digits)}`;
}
