"use client";

import { type ClipboardEvent, type KeyboardEvent, type SyntheticEvent, useRef, useState } from "react";

import { asError } from "../client/error.js";
import type { File as StoredFile } from "../client/types.js";
import type { Chat } from "../hooks/use-chat.js";
import { Notice } from "./notice.js";

interface Chosen {
  key: number;
  name: string;
  stored?: StoredFile;
}

interface Props {
  chat: Chat;
  placeholder: string;
  allowFiles: boolean;
  onSent: () => void;
}

export function ChatComposer({ chat, placeholder, allowFiles, onSent }: Props) {
  const [text, setText] = useState("");
  const { chosen, refusals, add, remove, clear } = useUploads(chat.upload);
  const picker = useRef<HTMLInputElement>(null);
  const box = useRef<HTMLTextAreaElement>(null);
  const files = chosen.flatMap(({ stored }) => stored ?? []);
  const ready = files.length === chosen.length && (text.trim() !== "" || files.length > 0);

  const submit = (event: SyntheticEvent) => {
    event.preventDefault();
    if (!ready) return;
    chat.send(text, files);
    setText("");
    clear();
    box.current?.focus();
    onSent();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    // While an input method is composing, Enter picks a word.
    if (event.key === "Enter" && !event.shiftKey && !event.nativeEvent.isComposing) submit(event);
  };
  const onPaste = ({ clipboardData }: ClipboardEvent) => {
    // Text that was copied from a document comes with a picture of itself.
    if (allowFiles && !clipboardData.getData("text/plain")) add([...clipboardData.files]);
  };

  return (
    <>
      {refusals.length > 0 && <Notice tone="bad">{refusals.join(" ")}</Notice>}
      <form className="eli-composer" onSubmit={submit}>
        {chosen.length > 0 && (
          <ul className="eli-files" aria-label="Files to send">
            {chosen.map(({ key, name, stored }) => (
              <li key={key}>
                <button type="button" className="eli-file" aria-label={`Remove ${name}`} onClick={() => remove(key)}>
                  <span>{stored ? name : `Uploading ${name}…`}</span> ×
                </button>
              </li>
            ))}
          </ul>
        )}
        <textarea
          ref={box}
          aria-label="Message"
          placeholder={placeholder}
          rows={1}
          enterKeyHint="send"
          value={text}
          onChange={(event) => setText(event.target.value)}
          onKeyDown={onKeyDown}
          onPaste={onPaste}
        />
        <div className="eli-actions">
          {allowFiles && (
            <button type="button" className="eli-button eli-button-quiet" onClick={() => picker.current?.click()}>
              Attach a file
            </button>
          )}
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ target }) => {
              add([...(target.files ?? [])]);
              // Or choosing the same file again would be no change.
              target.value = "";
            }}
          />
          {(chat.status === "working" || chat.status === "waiting") && (
            <button type="button" className="eli-button" onClick={chat.cancel}>
              Stop
            </button>
          )}
          <button className="eli-button eli-button-primary" disabled={!ready}>
            Send
          </button>
        </div>
      </form>
    </>
  );
}

function useUploads(upload: Chat["upload"]) {
  const [chosen, setChosen] = useState<Chosen[]>([]);
  const [refusals, setRefusals] = useState<string[]>([]);
  const lastKey = useRef(0);
  const remove = (key: number) => setChosen((all) => all.filter((each) => each.key !== key));
  const add = (files: File[]) => {
    setRefusals([]);
    for (const file of files) {
      const key = ++lastKey.current;
      setChosen((all) => [...all, { key, name: file.name }]);
      upload(file).then(
        (stored) => setChosen((all) => all.map((each) => (each.key === key ? { ...each, stored } : each))),
        (error: unknown) => {
          remove(key);
          setRefusals((all) => [...all, `${file.name}: ${asError(error).message}`]);
        },
      );
    }
  };
  const clear = () => {
    setChosen([]);
    setRefusals([]);
  };
  return { chosen, refusals, add, remove, clear };
}
