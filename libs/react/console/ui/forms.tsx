/** Fields, forms and the dialogs that hold them. */

import type { LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useId, useState } from "react";

import type { AgentsClient } from "../../src/agents.js";
import { Dialog } from "../../src/components/dialog.js";
import { classes } from "../../src/components/format.js";
import { ErrorNotice } from "../../src/components/notice.js";
import { useEliMutation } from "../../src/hooks.js";
import { ChangedMeanwhile, type Edit } from "./editing.js";

type FieldProps<Tag extends "input" | "textarea" | "select"> = Omit<ComponentProps<Tag>, "onChange"> & {
  label: string;
  hint?: ReactNode;
  onChange: (value: string) => void;
};

function useField<Tag extends "input" | "textarea" | "select">({ label, hint, onChange, ...rest }: FieldProps<Tag>) {
  const id = useId();
  const control = {
    ...rest,
    id,
    className: classes("eli-input", (rest as { className?: string }).className),
    "aria-describedby": hint ? `${id}-hint` : undefined,
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  const labelled = (element: ReactNode) => (
    <div className="eli-field">
      <label htmlFor={id}>{label}</label>
      {element}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
  return [control, labelled] as const;
}

export function Input(props: FieldProps<"input">) {
  const [control, labelled] = useField<"input">(props);
  return labelled(<input {...control} />);
}

export function TextArea(props: FieldProps<"textarea">) {
  const [control, labelled] = useField<"textarea">(props);
  return labelled(<textarea {...control} />);
}

export function Select(props: FieldProps<"select">) {
  const [control, labelled] = useField<"select">(props);
  return labelled(<select {...control} />);
}

export function FileInput({
  label,
  accept,
  onChange,
}: {
  label: string;
  accept: string;
  onChange: (file?: File) => void;
}) {
  return (
    <label className="eli-field">
      <span>{label}</span>
      <input
        type="file"
        accept={accept}
        // A file that has been mended since it was chosen must count as a new choice.
        onClick={({ currentTarget }) => {
          currentTarget.value = "";
          onChange(undefined);
        }}
        onChange={({ target }) => onChange(target.files?.[0])}
      />
    </label>
  );
}

export function Check({
  checked,
  onChange,
  children,
}: {
  checked: boolean;
  onChange: (checked: boolean) => void;
  children: ReactNode;
}) {
  return (
    <label className="check">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.target.checked)} />
      {children}
    </label>
  );
}

/** What is typed over a text. It starts afresh when that text changes. */
export function useTypedOver(applied: string) {
  const [typed, setTyped] = useState({ over: applied, text: applied });
  if (typed.over !== applied) setTyped({ over: applied, text: applied });
  return [typed.text, (text: string) => setTyped({ over: applied, text })] as const;
}

/** `mebibytes` is the API's own limit. Past it, a browser would report a broken connection in place of the API's reason. */
export function formWith(file: File, mebibytes: number, noun = "file"): FormData {
  if (file.size > mebibytes * 1024 * 1024) throw new Error(`A ${noun} may be at most ${mebibytes} MiB.`);
  const form = new FormData();
  form.set("file", file);
  return form;
}

/** A filter that applies when it is left, or on Enter. */
export function TextFilter({ label, applied = "", apply, ...rest }: TextFilterProps) {
  const [text, setText] = useTypedOver(applied);
  const commit = () => text.trim() !== applied && apply(text.trim());
  return (
    <Form onSubmit={commit}>
      <Input label={label} {...rest} value={text} onChange={setText} onBlur={commit} />
    </Form>
  );
}

interface TextFilterProps {
  label: string;
  applied: string | undefined;
  apply: (text: string) => void;
  placeholder?: string;
  type?: "date";
}

/** The items of a field that takes several, apart by commas or line breaks. */
export function listed(text: string): string[] {
  return text
    .split(/[,\n]/)
    .map((item) => item.trim())
    .filter(Boolean);
}

export function toggled<Item>(items: Item[], item: Item): Item[] {
  return items.includes(item) ? items.filter((each) => each !== item) : [...items, item];
}

/** A form's texts, and the props that bind a field to one of them. A field that was left alone follows `initial`. */
export function useFields<Name extends string>(initial: Record<Name, string>) {
  const [typed, setTyped] = useState<Partial<Record<Name, string>>>({});
  const values: Record<Name, string> = { ...initial, ...typed };
  const field = (name: Name) => ({
    value: values[name],
    onChange: (value: string) => setTyped((old) => ({ ...old, [name]: value })),
  });
  return [values, field] as const;
}

export const KEEPS_TYPED_FIELDS =
  "If you go on, the fields that you have edited stay yours, and the others take the new values.";

/** What the API takes as the name of an agent, and of whatever else is named in a path. */
export const NAME_FIELD = {
  required: true,
  pattern: String.raw`[a-zA-Z0-9][a-zA-Z0-9_.\-]{0,63}`,
  title: "Up to 64 letters, digits, dots, dashes and underscores, starting with a letter or a digit",
  autoCapitalize: "none",
};

export function Form({ onSubmit, ...rest }: Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: () => void }) {
  return (
    <form
      className="eli-stack"
      {...rest}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    />
  );
}

interface FormDialogProps<Result> {
  title: string;
  confirm: string;
  danger?: boolean;
  /** For an action that replaces something, with what going on means once that has changed. */
  replaces?: { edit: Edit<object>; advice: string };
  action: (client: AgentsClient) => Promise<Result>;
  onDone: (result: Result) => void;
  onClose: (done?: boolean) => void;
  children: ReactNode;
}

/** It closes when its action succeeds. After a refusal it stays open, with what was typed. */
export function FormDialog<Result>({
  title,
  confirm,
  danger,
  replaces,
  action,
  onDone,
  onClose,
  children,
}: FormDialogProps<Result>) {
  const acting = useEliMutation(action, {
    onSuccess: (result) => {
      onClose(true);
      onDone(result);
    },
  });
  return (
    <Dialog title={title} onClose={() => onClose()}>
      <Form onSubmit={() => acting.mutate()}>
        {children}
        <ErrorNotice error={acting.error} />
        {replaces && (
          <ChangedMeanwhile edit={replaces.edit} onAccepted={acting.reset}>
            {replaces.advice}
          </ChangedMeanwhile>
        )}
        <div className="eli-actions">
          <button type="button" className="eli-button" onClick={() => onClose()}>
            Cancel
          </button>
          <button
            className={classes("eli-button eli-button-primary", danger && "danger")}
            disabled={acting.pending || !!replaces?.edit.newer}
          >
            {confirm}
          </button>
        </div>
      </Form>
    </Dialog>
  );
}

interface OpenerProps {
  label: string;
  icon?: LucideIcon;
  primary?: boolean;
  children: (close: () => void) => ReactNode;
}

/** A button that opens a dialog. The dialog is mounted afresh each time. */
export function Opener({ label, icon: Icon, primary, children }: OpenerProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        type="button"
        className={classes("eli-button", primary && "eli-button-primary")}
        onClick={() => setOpen(true)}
      >
        {Icon && <Icon />}
        {label}
      </button>
      {open && children(() => setOpen(false))}
    </>
  );
}
