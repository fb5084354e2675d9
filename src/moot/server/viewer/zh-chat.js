// The Chinese for questions, results and the chat.
import { addChinese } from "./words.js";

addChinese({});
