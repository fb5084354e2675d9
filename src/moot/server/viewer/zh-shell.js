// The Chinese for the frame, the list of runs and the comparison.
import { addChinese } from "./words.js";

addChinese({
  "Runs": "运行记录",
  "Chat": "对话",
  "Inbox": "待办",
  "Start": "启动",
  "Loading…": "加载中…",
  "All runs": "全部运行",
  "There is no such page": "没有这个页面",
  "That did not load": "加载失败",
  "Try again": "重试",
  "Light or dark": "切换浅色或深色",

  "The server is away. Try again when it is back.": "暂时连不上服务器，请等它恢复后再试。",
  "The server is away, so this page may be behind. It will carry on when the server is back.":
    "暂时连不上服务器，页面内容可能不是最新的。服务器恢复后会自动继续。",
  "The server answered {status}.": "服务器返回了 {status}。",
  "This page needs the server's token": "此页面需要服务器的令牌",
  "The server does not take that token.": "服务器不接受这个令牌。",
  "The server does not take the token that this page had. It makes a new one when it restarts.":
    "此页面原有的令牌已失效。服务器重启时会生成新的令牌。",
  "Paste the link that moot serve printed, or open it in another tab. You will carry on from here.":
    "请粘贴 moot serve 输出的链接，或在另一个标签页中打开它，之后会从这里继续。",
  "Link or token": "链接或令牌",
  "Continue": "继续",

  "Who is answering?": "请问你是谁？",
  "Your name is recorded with your answers and approvals. This browser remembers it.":
    "你的名字会随回答和审批一起记录，此浏览器会记住它。",
  "Your name": "你的名字",
  "Change your name": "修改名字",
  "Give a name.": "请填写名字。",
  "A name may have at most {count} characters.": "名字最多 {count} 个字符。",
  "Nothing was sent, since no name was given.": "没有填写名字，因此未发送。",
});
