// State that lasts as long as the tab, so that a reload or a look at a report does not clear it.

import { useEffect, useState } from "preact/hooks";

export function useTabState<Value>(key: string, initial: Value) {
  const state = useState<Value>(() => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? initial);
  useEffect(() => sessionStorage.setItem(key, JSON.stringify(state[0])), [key, state[0]]);
  return state;
}
