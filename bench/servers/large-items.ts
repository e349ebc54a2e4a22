/** Room for a 2 MB query, a 1 MB image and a 600 KB upload. The last two travel as base64. */
export const largeItems = {
  query: { maxOutputBytes: 2048 * 1024 },
  image: { maxOutputBytes: 1536 * 1024 },
  upload: { maxInputBytes: 800 * 1024 }
}
