// Signing and sending the response.
/** @import { ComparisonReview, Update } from "#page/comparison/types.js" */
import { byId, element, setText } from "#page/common/dom.js";
import { sayAnswer } from "#page/common/messages.js";
import { wireSignAndSend } from "#page/common/signing.js";

/**
 * Put the buttons into the header. Returns the function that shows them.
 * @param {{update: Update, review: ComparisonReview}} comparing
 */
export function wireSigning(comparing) {
  const state = element("span", { id: "response-state" });
  byId("signing").append(state);
  const showButtons = wireSignAndSend(
    () => comparing.update,
    (step) => comparing.review.act(step).then(sayAnswer),
    () => `You sign the response to treatment as this comparison and its PDF show it: ${byId("recip").textContent}.`,
    "Sign the response",
  );
  return () => {
    setText(state, comparing.update.state_words ?? "");
    showButtons();
  };
}
