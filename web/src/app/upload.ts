// Sending files to the server, which reads them as `perfboard analyze` would.

import { formatAmount } from "../common/format";
import { address, ask, send } from "./server";

/** One input: a file, or a folder and the files that lie directly in it. */
export interface Upload {
  name: string;
  files: File[];
  isFolder: boolean;
}

export function uploadOf(file: File): Upload {
  return { name: file.name, files: [file], isFolder: false };
}

async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const [reader, files] = [folder.createReader(), [] as File[]];
  for (;;) {
    const entries = await new Promise<FileSystemEntry[]>((ok, no) => reader.readEntries(ok, no));
    if (!entries.length) return files;
    for (const entry of entries.filter(({ isFile }) => isFile) as FileSystemFileEntry[])
      files.push(await new Promise<File>((ok, no) => entry.file(ok, no)));
  }
}

/** Call it within the drop's event, after which the browser takes the items away. */
export function dropped(transfer: DataTransfer): Promise<Upload[]> {
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  return Promise.all(
    items.map(async (item) => {
      const entry = item.webkitGetAsEntry();
      if (!entry?.isDirectory) return uploadOf(item.getAsFile() as File);
      const files = await filesIn(entry as FileSystemDirectoryEntry);
      return { name: entry.name, files, isFolder: true };
    }),
  );
}

/** Returns its key in the list of runs. */
export async function upload({ name, files, isFolder }: Upload, maxBytes: number): Promise<string> {
  if (!files.length) throw new Error(`the folder ${name} holds no files`);
  if (files.reduce((sum, { size }) => sum + size, 0) > maxBytes) {
    const limit = formatAmount(maxBytes, "B");
    throw new Error(`${name} is over the limit of ${limit} for an upload: open it by its path`);
  }
  const batch = crypto.randomUUID().replaceAll("-", "");
  for (const file of files) {
    const query = { batch, name: isFolder ? `${name}/${file.name}` : name };
    await send(address("/api/upload", query), { method: "PUT", body: file });
  }
  return ask<string>("add", { batch, path: name });
}
