// The Chinese for widgets, values and dialogs.
import { addChinese } from "./words.js";

addChinese({
  "running": "运行中",
  "waiting": "等待中",
  "done": "已完成",
  "stopped": "已停止",
  "failed": "失败",
  "interrupted": "已中断",
  "cancelled": "已取消",
  "skipped": "已跳过",
  "idle": "未运行",
  "passed": "通过",
  "wrong": "错误",
  "unknown": "未知",
  "Show more ({count} left)": "显示更多（还有 {count} 项）",
  "Copy": "复制",
  "Copied": "已复制",
  "Cancel": "取消",
  "OK": "确定",
  "This browser lets only a secure page copy. Select the text instead.": "浏览器只允许安全页面复制内容，请手动选中文字。",
});
