// Written by `hedgerow init opencode`. It confines commands, and holds file tools to the policy.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { basename } from "node:path";

const { hedgerow, standIns } = { hedgerow: "HEDGEROW", standIns: ["STAND_IN"] };

/** The form of the id that opencode gives a command which the user types after `!`. */
const USERS_CALL = /^[0-9A-Z]{26}$/;

/** @param {{directory: string}} session */
export const Hedgerow = async ({ directory }) => {
  /** @type {Set<string>} */
  const modelsCalls = new Set();
  /** @type {{shell?: string}} */
  let settings = {};
  let standIn = "";

  return {
    /**
     * These are the merged settings, so no project's file has the last word.
     * @param {{shell?: string}} merged
     */
    async config(merged) {
      const chosen = basename(merged.shell ?? process.env.SHELL ?? "");
      merged.shell = standIns.find((path) => basename(path) === chosen) ?? standIns[0];
      // opencode passes over a shell that is missing now, even if it appears later.
      standIn = existsSync(merged.shell) ? merged.shell : "";
      settings = merged;
    },

    /**
     * @param {{sessionID?: string, callID?: string}} call
     * @param {{env: Record<string, string>}} output
     */
    async "shell.env"({ sessionID, callID = "" }, { env }) {
      const isUsers = !sessionID || (USERS_CALL.test(callID) && !modelsCalls.has(callID));
      env.HEDGEROW_OPENCODE_CALLER = isUsers ? "user" : "model";
      env.HEDGEROW_OPENCODE_WORKSPACE = directory;
    },

    /**
     * @param {{tool: string, callID: string}} call
     * @param {{args: object}} output
     */
    async "tool.execute.before"({ tool, callID }, { args }) {
      modelsCalls.add(callID);
      if (tool === "bash" && settings.shell !== standIn) {
        throw new Error("hedgerow: opencode has another shell than Hedgerow's; the user can run `hedgerow doctor`");
      }
      const input = JSON.stringify({ tool_name: tool, tool_input: args ?? {} });
      const answer = spawnSync(hedgerow, ["hook", "opencode"], { cwd: directory, input, maxBuffer: 1 << 26 });
      if (answer.status !== 0) throw new Error(String(answer.error ?? answer.stderr));
      if (answer.stdout.length > 0) Object.assign(args, JSON.parse(String(answer.stdout)));
    },
  };
};
