/** One blue pixel. */
export const pixel = {
  mimeType: "image/png",
  data: Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgSDgAAAGEASG3QosKAAAAAElFTkSuQmCC",
    "base64"
  )
}

/** Four samples of silence. */
export const silence = {
  mimeType: "audio/wav",
  data: Buffer.from("UklGRigAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQQAAACAgICA", "base64")
}
