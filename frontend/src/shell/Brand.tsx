export function Brand() {
  return (
    <span className="brand">
      <img src={`${import.meta.env.BASE_URL}assets/icon.svg`} alt="" width={24} height={24} />
      Standwatch
    </span>
  );
}
