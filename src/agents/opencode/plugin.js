// Written by `treeguard setup opencode`, which replaces any change to it.
import { execFile } from "node:child_process"

const program = "@TREEGUARD@"

export const Treeguard = async ({ directory }) => {
  // Resolves to what the model is to be told, if anything. A failure must not stop the agent.
  const hook = (hook_event_name, session_id, more) =>
    new Promise((resolve) => {
      const answer = (error, text) => resolve(error || !text ? "" : JSON.parse(text).hookSpecificOutput.additionalContext)
      const { stdin } = execFile(program, ["hook", "opencode"], { cwd: directory }, answer)
      stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name, session_id, ...more }))
    })
  // A subagent's session has a prompt and an end of its own, which are not the person's.
  const subagents = new Set()
  return {
    "chat.message": async ({ sessionID }, { parts }) => {
      const prompt = parts.find((part) => part.type === "text")?.text
      if (!subagents.has(sessionID)) await hook("UserPromptSubmit", sessionID, { prompt })
    },
    "tool.execute.after": async ({ sessionID }, result) => {
      const news = typeof result?.output === "string" && (await hook("PostToolUse", sessionID))
      if (news) result.output += `\n\n${news}`
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      const isDone = type === "session.idle" && !subagents.has(properties.sessionID)
      if (isDone || type === "permission.asked" || type === "question.asked") await hook("Stop", properties.sessionID)
    },
  }
}
