const UNKNOWN = "unknown";

export function money(amount: number | null): string {
  if (amount === null) return UNKNOWN;
  const small = amount !== 0 && Math.abs(amount) < 1;
  return amount.toLocaleString(
    undefined,
    small ? { maximumSignificantDigits: 4 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 },
  );
}

export const units = (text: string) => Number(text).toLocaleString(undefined, { maximumFractionDigits: 9 });

export function percent(value: number | null, options: Intl.NumberFormatOptions = {}): string {
  const digits = { style: "percent", minimumFractionDigits: 1, ...options } as const;
  return value === null ? UNKNOWN : (value / 100).toLocaleString(undefined, digits);
}

/** The sign says it too, for those who cannot tell the colours apart. */
export function Gain({ value }: { value: number | null }) {
  const tone = value === null || Math.abs(value) < 0.005 ? "" : value < 0 ? "alarm" : "gained";
  return (
    <span className={tone}>{percent(value, { signDisplay: "exceptZero", minimumFractionDigits: 2 })}</span>
  );
}
